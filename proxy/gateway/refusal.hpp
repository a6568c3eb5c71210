// Tells a client what was refused and why, in a form that it shows to its user.
#pragma once

#include "proxy/gateway/checkpoint.hpp"

namespace sallyport::gateway {

// Records the failure, then sends it within `patience`.
Task<> refuse(http::ClientStream& client, Checkpoint& checkpoint, Failure failure, net::Limits::Duration patience);

}  // namespace sallyport::gateway
