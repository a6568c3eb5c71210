#include "proxy/sandbox/network.hpp"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/route.h>
#include <nftables/libnftables.h>
#include <sys/ioctl.h>

#include <cstring>
#include <memory>

#include "proxy/base/text.hpp"

namespace sallyport::sandbox {
namespace {

// RFC 7600's dummy address. With 127.0.0.1 alone, getaddrinfo's AI_ADDRCONFIG takes IPv4 to be absent.
constexpr const char* own_address = "192.0.0.8";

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

Result<std::shared_ptr<nft_ctx>> load(const Rules& rules) {
  const std::string text = concat(
      "table inet sallyport\ndelete table inet sallyport\ntable inet sallyport {\n"
      "chain steer {\ntype nat hook output priority -100\n",
      rules.steer, "}\nchain guard {\ntype filter hook output priority 0\n", rules.guard,
      "oif 1 ct direction reply accept\nreject\n}\n}\n");
  std::shared_ptr<nft_ctx> context(nft_ctx_new(NFT_CTX_DEFAULT), nft_ctx_free);
  if (!context || nft_ctx_buffer_error(context.get()) != 0) return Error{"cannot start nftables"};
  if (nft_run_cmd_from_buffer(context.get(), text.c_str()) == 0) return context;
  std::string_view said = nft_ctx_get_error_buffer(context.get());
  return Error{concat("cannot load the sandbox's nftables rules (", printable(take_until(said, '\n')),
                      "). As root, run: modprobe -a nf_tables nft_chain_nat nft_redir nft_ct nft_reject_inet")};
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
  rtentry route{.rt_dst = ipv4("0.0.0.0"), .rt_genmask = ipv4("0.0.0.0"), .rt_flags = RTF_UP, .rt_dev = device.data()};
  if (!v4 || ioctl(v4.get(), SIOCSIFFLAGS, &up) != 0 || ioctl(v4.get(), SIOCSIFADDR, &address) != 0 ||
      ioctl(v4.get(), SIOCSIFNETMASK, &mask) != 0 || ioctl(v4.get(), SIOCADDRT, &route) != 0) {
    return system_error("cannot set up the sandbox's network");
  }
  // IPv6 turns any route over `lo` but a local one into a rejection. Where IPv6 is off, there is no route to add.
  const UniqueFd v6(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  in6_rtmsg local{.rtmsg_type = RTN_LOCAL, .rtmsg_metric = 1, .rtmsg_flags = RTF_UP | RTF_LOCAL, .rtmsg_ifindex = 1};
  if (v6) ioctl(v6.get(), SIOCADDRT, &local);
  return Done{};
}

Result<Listeners> capture_traffic() {
  Listeners listeners;
  Rules rules;
  if (const Status v4 = capture_family(AF_INET, listeners, rules); !v4) return v4.error();
  // Without its listeners, the last rule rejects all of IPv6.
  static_cast<void>(capture_family(AF_INET6, listeners, rules));
  auto loaded = load(rules);
  if (!loaded) return loaded.error();
  listeners.nftables = std::move(*loaded);
  return listeners;
}

}  // namespace sallyport::sandbox
