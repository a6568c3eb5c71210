#include "proxy/sandbox/network.hpp"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <cstring>
#include <memory>

#include "proxy/base/text.hpp"
#include "proxy/sandbox/links.hpp"

namespace sallyport::sandbox {
namespace {

// RFC 7600's dummy address. With 127.0.0.1 alone, getaddrinfo's AI_ADDRCONFIG takes IPv4 to be absent.
constexpr const char* own_address = "192.0.0.8";
// Behind any default route that a container runtime adds, before or after.
constexpr short last_resort = 32000;

sockaddr ipv4(const char* text) {
  sockaddr_in address{.sin_family = AF_INET};
  inet_pton(AF_INET, text, &address.sin_addr);
  sockaddr generic{};
  std::memcpy(&generic, &address, sizeof address);
  return generic;
}

struct Bound {
  UniqueFd socket;
  std::string port;
};

Result<Bound> listen_on_loopback(int family, int type) {
  UniqueFd fd(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_in v4{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  auto* address = family == AF_INET ? reinterpret_cast<sockaddr*>(&v4) : reinterpret_cast<sockaddr*>(&v6);
  socklen_t size = family == AF_INET ? sizeof v4 : sizeof v6;
  if (!fd || bind(fd.get(), address, size) != 0 || (type == SOCK_STREAM && listen(fd.get(), SOMAXCONN) != 0) ||
      getsockname(fd.get(), address, &size) != 0) {
    return system_error("cannot listen in the sandbox's network");
  }
  return Bound{std::move(fd), std::to_string(ntohs(family == AF_INET ? v4.sin_port : v6.sin6_port))};
}

struct Rules {
  std::string steer, guard;
  std::string own_v4;  // A further match for the destinations that stay inside.
};

Status capture_family(int family, Listeners& listeners, Rules& rules) {
  auto tcp = listen_on_loopback(family, SOCK_STREAM);
  auto dns_udp = listen_on_loopback(family, SOCK_DGRAM);
  auto dns_tcp = listen_on_loopback(family, SOCK_STREAM);
  for (const auto* bound : {&tcp, &dns_udp, &dns_tcp}) {
    if (!*bound) return bound->error();
  }
  const std::string only = family == AF_INET ? "meta nfproto ipv4 " : "meta nfproto ipv6 ";
  std::vector<std::string> own = {"ip6 daddr ::1"};
  if (family == AF_INET) own = {"ip daddr 127.0.0.0/8", concat("ip daddr ", own_address)};
  if (family == AF_INET && !rules.own_v4.empty()) own.push_back(rules.own_v4);

  rules.steer += concat(only, "udp dport 53 redirect to :", dns_udp->port, "\n");
  rules.steer += concat(only, "tcp dport 53 redirect to :", dns_tcp->port, "\n");
  // Dialled directly, the listener looks like the closed port that it stands in for.
  rules.guard += concat(family == AF_INET ? "ip daddr 127.0.0.1" : "ip6 daddr ::1", " tcp dport ", tcp->port,
                        " ct status & dnat == 0 reject with tcp reset\n");
  for (const std::string& destination : own) {
    rules.steer += concat(destination, " return\n");
    rules.guard += concat(destination, " accept\n");
  }
  rules.steer += concat(only, "meta l4proto tcp redirect to :", tcp->port, "\n");
  listeners.tcp.push_back(std::move(tcp->socket));
  listeners.dns_udp.push_back(std::move(dns_udp->socket));
  listeners.dns_tcp.push_back(std::move(dns_tcp->socket));
  return Done{};
}

Status load(Nftables& nftables, const std::string& commands) {
  const auto loaded = nftables.run(commands);
  if (loaded) return Done{};
  return Error{
      concat("cannot load the sandbox's nftables rules (", loaded.error().message,
             "). As root, run: modprobe -a nf_tables nft_chain_nat nft_redir nft_ct nft_reject_inet nft_fib_inet")};
}

std::string replacing(std::string_view table, std::string_view chains) {
  return concat("table ", table, "\ndelete table ", table, "\ntable ", table, " {\n", chains, "}\n");
}

// `rules` come first. The redirect comes before the translation (-100) that Docker puts in for its resolver.
Result<Listeners> capture(Rules rules, std::string_view more_chains) {
  Listeners listeners;
  if (const Status v4 = capture_family(AF_INET, listeners, rules); !v4) return v4.error();
  // Without its listeners, the last rule rejects all of IPv6.
  static_cast<void>(capture_family(AF_INET6, listeners, rules));
  const std::string chains = concat("chain steer {\ntype nat hook output priority -110\n", rules.steer,
                                    "}\nchain guard {\ntype filter hook output priority 0\n", rules.guard,
                                    "oif 1 ct direction reply accept\nreject\n}\n", more_chains);
  if (const Status loaded = load(listeners.nftables, replacing("inet sallyport", chains)); !loaded)
    return loaded.error();
  return listeners;
}

// Packet sockets bypass the `inet` hooks.
Status drop_raw_packets(Nftables& nftables) {
  const std::unique_ptr<struct if_nameindex, void (*)(struct if_nameindex*)> all(if_nameindex(), if_freenameindex);
  if (!all) return system_error("cannot list the sandbox's network devices");
  std::string chains;
  for (const auto* each = all.get(); each->if_index != 0; ++each) {
    if (each->if_index == 1) continue;
    const auto device = DeviceName::parse(each->if_name);
    if (!device) return device.error();
    chains += concat("chain device", std::to_string(each->if_index), " {\ntype filter hook egress device \"",
                     device->text(), "\" priority 0; policy drop\n}\n");
  }
  if (chains.empty()) return Done{};
  const auto loaded = nftables.run(replacing("netdev sallyport", chains));
  if (!loaded) return Error{concat("it needs the netdev egress hook of Linux 5.16 (", loaded.error().message, ")")};
  return Done{};
}

}  // namespace

Status route_everything_to_loopback() {
  const UniqueFd v4(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq up{.ifr_ifrn = {"lo"}};
  up.ifr_flags = IFF_UP;
  ifreq address{.ifr_ifrn = {"lo:0"}};
  ifreq mask = address;
  address.ifr_addr = ipv4(own_address);
  mask.ifr_netmask = ipv4("255.255.255.255");
  std::string device = "lo";
  rtentry route{.rt_dst = ipv4("0.0.0.0"),
                .rt_genmask = ipv4("0.0.0.0"),
                .rt_flags = RTF_UP,
                .rt_metric = last_resort,
                .rt_dev = device.data()};
  if (!v4 || ioctl(v4.get(), SIOCSIFFLAGS, &up) != 0 || ioctl(v4.get(), SIOCSIFADDR, &address) != 0 ||
      ioctl(v4.get(), SIOCSIFNETMASK, &mask) != 0 || (ioctl(v4.get(), SIOCADDRT, &route) != 0 && errno != EEXIST)) {
    return system_error("cannot set up the sandbox's network");
  }
  // IPv6 turns any route over `lo` but a local one into a rejection. Where IPv6 is off, there is no route to add.
  const UniqueFd v6(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  in6_rtmsg local{
      .rtmsg_type = RTN_LOCAL, .rtmsg_metric = last_resort, .rtmsg_flags = RTF_UP | RTF_LOCAL, .rtmsg_ifindex = 1};
  if (v6) ioctl(v6.get(), SIOCADDRT, &local);
  return Done{};
}

Result<Listeners> capture_traffic() {
  return capture({}, "");
}

Result<Listeners> capture_container() {
  const Status routed = route_everything_to_loopback();
  // Docker's resolver has a second, random port on this address, and forwards queries from outside the namespace.
  const Rules first{.guard = "ip daddr 127.0.0.11 reject\n", .own_v4 = "meta nfproto ipv4 fib daddr type local"};
  auto listeners = capture(first,
                           "chain arriving {\ntype filter hook prerouting priority -450\niif != 1 drop\n}\n"
                           "chain through {\ntype filter hook forward priority 0\ndrop\n}\n"
                           "chain leaving {\ntype filter hook postrouting priority 0\noif != 1 drop\n}\n");
  if (!listeners) return listeners;
  if (const Status dropped = drop_raw_packets(listeners->nftables); !dropped) {
    listeners->warning = concat("CAP_NET_RAW lets this sandbox send past the gateway: ", dropped.error().message);
  }
  if (!routed) return routed.error();
  return listeners;
}

bool is_captured() {
  return static_cast<bool>(Nftables().run("list chain inet sallyport guard"));
}

}  // namespace sallyport::sandbox
