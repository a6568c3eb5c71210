// Loading a policy for `run --observe`.
#pragma once

#include "policy/policy.hpp"

namespace sallyport::policy {

// As Policy::load, with `mode: observe` whatever the file says.
Result<std::shared_ptr<const Policy>> load_observing(const std::string& path, const LoadOptions& options);

}  // namespace sallyport::policy
