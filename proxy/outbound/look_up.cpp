#include "proxy/outbound/look_up.hpp"

#include <ares.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "proxy/base/text.hpp"

namespace sallyport::outbound {
namespace {

constexpr int first_try_ms = 1000, poll_ms = 50;
constexpr std::size_t most_addresses = 16;

struct Query {
  std::vector<pollfd> sockets;
  std::optional<int> status;
  std::vector<IpAddress> addresses;
};

void on_socket(void* context, ares_socket_t fd, int reading, int writing) {
  std::vector<pollfd>& sockets = static_cast<Query*>(context)->sockets;
  std::erase_if(sockets, [fd](const pollfd& socket) { return socket.fd == fd; });
  const auto events = static_cast<short>((reading != 0 ? POLLIN : 0) | (writing != 0 ? POLLOUT : 0));
  if (events != 0) sockets.push_back({fd, events, 0});
}

IpAddress address_in(const ares_addrinfo_node& node) {
  if (node.ai_family == AF_INET) {
    return IpAddress::from_v4(ntohl(reinterpret_cast<const sockaddr_in*>(node.ai_addr)->sin_addr.s_addr));
  }
  IpAddress::Bytes bytes{};
  std::memcpy(bytes.data(), &reinterpret_cast<const sockaddr_in6*>(node.ai_addr)->sin6_addr, bytes.size());
  return IpAddress(bytes);
}

void on_answer(void* context, int status, int /*timeouts*/, ares_addrinfo* answer) {
  Query& query = *static_cast<Query*>(context);
  query.status = status;
  if (answer == nullptr) return;
  for (const auto* node = answer->nodes; node != nullptr; node = node->ai_next) {
    if (query.addresses.size() < most_addresses) query.addresses.push_back(address_in(*node));
  }
  ares_freeaddrinfo(answer);
}

void drive(ares_channel channel, const Query& query, const Patience& patience) {
  while (!query.status && !patience.is_over()) {
    std::vector<pollfd> sockets = query.sockets;
    if (poll(sockets.data(), sockets.size(), poll_ms) <= 0) ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    for (const pollfd& socket : sockets) {
      if (socket.revents == 0) continue;
      ares_process_fd(channel, (socket.revents & ~POLLOUT) != 0 ? socket.fd : ARES_SOCKET_BAD,
                      (socket.revents & POLLOUT) != 0 ? socket.fd : ARES_SOCKET_BAD);
    }
  }
}

}  // namespace

Result<std::vector<IpAddress>> look_up(const Host& host, std::span<const Endpoint> resolvers,
                                       const Patience& patience) {
  if (host.address()) return std::vector{*host.address()};
  Query query;
  ares_options options{};
  options.timeout = first_try_ms;
  options.sock_state_cb = on_socket;
  options.sock_state_cb_data = &query;
  ares_channel channel = nullptr;
  int status = ares_init_options(&channel, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_SOCK_STATE_CB);
  const std::unique_ptr<ares_channeldata, decltype(&ares_destroy)> owner(channel, ares_destroy);
  std::string servers;
  for (const Endpoint& server : resolvers) servers += concat(servers.empty() ? "" : ",", server.text());
  if (status == ARES_SUCCESS && !servers.empty()) status = ares_set_servers_ports_csv(channel, servers.c_str());
  if (status == ARES_SUCCESS) {
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    ares_getaddrinfo(channel, host.text().c_str(), nullptr, &hints, on_answer, &query);
    drive(channel, query, patience);
    status = query.status.value_or(ARES_ETIMEOUT);
  }
  if (status == ARES_SUCCESS && query.addresses.empty()) status = ARES_ENODATA;
  if (status != ARES_SUCCESS) return Error{concat("cannot look up ", host.text(), ": ", ares_strerror(status))};
  std::ranges::stable_partition(query.addresses, &IpAddress::is_v4);
  return query.addresses;
}

}  // namespace sallyport::outbound
