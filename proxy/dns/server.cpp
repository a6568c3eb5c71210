#include "proxy/dns/server.hpp"

#include <netinet/in.h>

#include <array>

#include "proxy/net/socket.hpp"

namespace sallyport::dns {
namespace {

constexpr std::size_t largest_datagram = 1500;  // The question is at the front, so a longer one may be cut.
constexpr int datagrams_in_a_turn = 64;

// False when none is waiting. The reply leaves from the address that was asked, also on a wildcard listener.
bool answer_datagram(int fd, const Responder& respond) {
  std::array<char, largest_datagram> packet;
  alignas(cmsghdr) std::array<char, 128> asked_address;
  net::SocketAddress from;
  iovec bytes{packet.data(), packet.size()};
  msghdr message{from.get(), from.size, &bytes, 1, asked_address.data(), asked_address.size(), 0};
  const ssize_t size = recvmsg(fd, &message, 0);
  if (size < 0) return false;
  if (const auto query = parse_query({packet.data(), static_cast<std::size_t>(size)})) {
    std::string reply = respond(*query, from.endpoint());
    bytes = {reply.data(), reply.size()};
    sendmsg(fd, &message, MSG_NOSIGNAL);
  }
  return true;
}

}  // namespace

net::Task<> serve_udp(UniqueFd socket, Responder respond) {
  net::make_non_blocking(socket.get());
  const IpAddress local = net::local_endpoint(socket.get()).address;
  const int on = 1;
  if (local == IpAddress::from_v4(0)) setsockopt(socket.get(), IPPROTO_IP, IP_PKTINFO, &on, sizeof on);
  if (local == IpAddress()) setsockopt(socket.get(), IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof on);
  net::Descriptor watched(std::move(socket));
  for (;;) {
    co_await watched.readable();
    watched.note_read();
    for (int i = 0; i < datagrams_in_a_turn && answer_datagram(watched.fd(), respond);) ++i;
  }
}

net::Task<> serve_tcp(net::Stream& stream, Endpoint from, const net::Limits& limits, Responder respond) {
  net::Buffer& input = stream.input();
  const auto framed_size = [&]() -> std::size_t {
    if (input.size() < 2) return 2;
    return 2 + (static_cast<unsigned char>(input.view()[0]) << 8 | static_cast<unsigned char>(input.view()[1]));
  };
  for (;;) {
    const net::Instant deadline = net::Clock::now() + limits.head_timeout;
    while (input.size() < framed_size()) {
      const net::Io io = co_await stream.fill(deadline);
      if (io != net::Io::ok) co_return Done{};
    }
    const auto query = parse_query(input.view().substr(2, framed_size() - 2));
    if (!query) co_return Done{};
    const std::string reply = respond(*query, from);
    input.consume(framed_size());
    const std::array<char, 2> length{static_cast<char>(reply.size() >> 8), static_cast<char>(reply.size())};
    stream.write({length.data(), length.size()});
    stream.write(reply);
    const auto sent = co_await net::within(net::Clock::now() + limits.head_timeout, stream.flush());
    if (!sent.value_or(false)) co_return Done{};
  }
}

}  // namespace sallyport::dns
