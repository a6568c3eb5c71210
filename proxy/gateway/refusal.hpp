// Tells a client what was refused and why, in a form that it shows to its user.
#pragma once

#include <functional>

#include "proxy/gateway/checkpoint.hpp"

namespace sallyport::gateway {

struct Wording {
  std::string_view reason;
  std::string_view line;  // The reason, the message and the event's id, for a person.
  std::string_view json;  // The same as an object.
};

// A refusal as another protocol's answer, which goes out with status 200.
struct OwnForm {
  std::string_view content_type;
  std::function<std::string(const Wording&)> write;  // Empty for the usual reply.
};

// Records the failure, then sends it within `patience`.
Task<> refuse(http::ClientStream& client, Checkpoint& checkpoint, Failure failure, net::Limits::Duration patience,
              OwnForm form = {});

}  // namespace sallyport::gateway
