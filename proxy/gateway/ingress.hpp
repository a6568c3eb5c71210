// The ways in. Each finds the caller's session, unless its listener has named one.
#pragma once

#include "proxy/gateway/worker.hpp"

namespace sallyport::gateway {

// HTTP proxy requests, CONNECT and SOCKS5.
net::Task<> serve_proxy(Connection& connection);
net::Task<> serve_socks(Connection& connection);
// Redirected connections.
net::Task<> serve_transparent(Connection& connection);
net::Task<> serve_dns_tcp(Connection& connection);
net::Task<> serve_dns_udp(Worker& worker, UniqueFd socket, std::shared_ptr<session::Session> session);

// The live session with this login, or null.
std::shared_ptr<session::Session> log_in(const Services& services, std::string_view id, std::string_view password);
// The name behind a synthetic address; else `host` itself.
Host real_host(const Connection& connection, Host host);

}  // namespace sallyport::gateway
