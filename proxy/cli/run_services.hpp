// What `run --allow` and `--credential` add to a policy, and what services need in a sandbox's environment.
#pragma once

#include <set>

#include "policy/policy.hpp"

namespace sallyport::cli {

struct FlaggedPolicy {
  std::shared_ptr<const policy::Policy> policy;
  std::map<std::string, std::string> environment;  // For the clients of the services that it allows.
  std::vector<std::string> service_files;
};

// A service with no built-in host gets those that its client is set to use.
Result<FlaggedPolicy> load_with_flags(const std::string& file, const std::vector<std::string>& baseline,
                                      std::vector<std::string> allow, const std::vector<std::string>& credentials,
                                      bool observe);

// The URLs that the user's npm, apt or conda is set to use, without logins; none for another service.
std::set<std::string> servers_of_client(const std::string& service);

}  // namespace sallyport::cli
