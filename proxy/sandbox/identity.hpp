// Who a sandbox is, on the host and inside.
#pragma once

#include <sys/types.h>

#include <string>

#include "proxy/base/result.hpp"

namespace sallyport::sandbox {

// Above what systemd, sssd and /etc/subuid hand out, so that the sandbox shares its uid with no file or process.
constexpr uid_t first_spare_id = 0x70000000;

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

// Says what on this machine keeps a user namespace from being made or used, and how to allow it.
std::string user_namespace_remedy();

}  // namespace sallyport::sandbox
