// Opens a byte stream to an origin, directly or through the parent proxy.
#pragma once

#include "proxy/http/stream.hpp"
#include "proxy/net/dial.hpp"
#include "proxy/net/limits.hpp"

namespace sallyport::http {

// Within the connect timeout. Without `tunnel`, a route through the parent ends at the parent.
Task<Outcome<net::Dialled>> open_transport(const net::Route& route, const net::Allowance& allowance,
                                           const net::Limits& limits, bool tunnel = true);

}  // namespace sallyport::http
