// Opens a TCP connection along a route, racing its addresses (RFC 8305).
#pragma once

#include "proxy/net/allowance.hpp"
#include "proxy/net/router.hpp"
#include "proxy/net/stream.hpp"

namespace sallyport::net {

struct Dialled {
  std::unique_ptr<Stream> stream;
  Endpoint peer;
  Allowance::Ticket ticket;
};

// It has no deadline of its own. An error names no address.
Task<Result<Dialled>> dial(const Route& route);

}  // namespace sallyport::net
