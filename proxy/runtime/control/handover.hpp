// Checks the descriptors that `session attach` hands over for a network namespace.
#pragma once

#include "proxy/runtime/runtime.hpp"
#include "proxy/sandbox/netns.hpp"

namespace sallyport::runtime {

struct Handover {
  SandboxListeners listeners;
  UniqueFd process;  // A pidfd, or none.
};

// For each address family, a listener for TCP, a socket for DNS over UDP and a listener for DNS over TCP, all on
// the loopback of the namespace `cookie`; then perhaps a pidfd.
Result<Handover> check_handover(std::vector<UniqueFd> descriptors, sandbox::Cookie cookie);

}  // namespace sallyport::runtime
