// Who a sandbox is, on the host and inside, and the user namespace that makes it so.
#pragma once

#include <sys/types.h>

#include <string>

#include "proxy/base/result.hpp"
#include "proxy/sandbox/layout.hpp"

namespace sallyport::sandbox {

struct Identity {
  uid_t uid = 0, host_uid = 0;
  gid_t gid = 0, host_gid = 0;
  std::string name;
  bool leaves_root = false;  // Root starts the sandbox, which gets another real uid.
  bool maps_owners = false;  // What the user shares is id-mapped, so that the sandbox stands in for its owner.
};

// `user` is the name or number that root wants the sandbox to run as, or empty.
Result<Identity> choose_identity(const std::string& user);

// The user's home folder on the host.
std::string home_folder();

// Moves this process, which has one thread, into new user and network namespaces as `identity`. It has every
// capability there until it execs. The sources in `layout` change to paths that the identity can reach.
Status enter_namespaces(const Identity& identity, Layout& layout);

// Says what on this machine keeps a user namespace from being made or used, and how to allow it.
std::string user_namespace_remedy();

}  // namespace sallyport::sandbox
