// The namespaces that give a sandbox its identity.
#pragma once

#include "proxy/sandbox/identity.hpp"
#include "proxy/sandbox/layout.hpp"

namespace sallyport::sandbox {

// Moves this process, which has one thread, into new user and network namespaces as `identity`. It has every
// capability there until it execs. The sources in `layout` change to paths that the identity can reach.
Status enter_namespaces(const Identity& identity, Layout& layout);

}  // namespace sallyport::sandbox
