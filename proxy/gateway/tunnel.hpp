// Serves a connection that is meant for an origin: a transparent one, or what follows CONNECT or SOCKS5.
// It finds out what the client speaks, and hands over to exchanges or a raw stream.
#pragma once

#include "proxy/gateway/exchange.hpp"

namespace sallyport::gateway {

// How an explicit proxy's protocol answers the request for a tunnel.
class TunnelReply {
 public:
  virtual ~TunnelReply() = default;
  virtual Task<> accept() = 0;
  // Also records the failure.
  virtual Task<> refuse(Checkpoint& checkpoint, Failure failure) = 0;
};

// False if it was refused.
Task<bool> serve_requested_tunnel(Connection& connection, Authority target, TunnelReply& reply);
// For a connection that has a session. `entrance` holds what its destination address tells.
Task<> serve_tunnel(Connection& connection, Entrance entrance);

}  // namespace sallyport::gateway
