// Carries DNS messages over UDP and TCP.
#pragma once

#include <functional>

#include "proxy/dns/message.hpp"
#include "proxy/net/limits.hpp"
#include "proxy/net/stream.hpp"

namespace sallyport::dns {

using Responder = std::function<std::string(const Query&, Endpoint from)>;

// Until cancelled.
net::Task<> serve_udp(UniqueFd socket, Responder respond);
net::Task<> serve_tcp(net::Stream& stream, Endpoint from, const net::Limits& limits, Responder respond);

}  // namespace sallyport::dns
