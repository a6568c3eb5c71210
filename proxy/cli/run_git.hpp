// What a policy means for git in a sandbox.
#pragma once

#include "policy/policy.hpp"
#include "proxy/sandbox/git.hpp"

namespace sallyport::cli {

// The user's identity, a login for each host that may serve git with a credential, and the forges that are allowed.
sandbox::GitSettings git_settings(const policy::Binding& binding);

}  // namespace sallyport::cli
