// What a policy would make of recorded requests.
#pragma once

#include "policy/workbench/recorded.hpp"

namespace sallyport::policy {

enum class Shift : std::uint8_t { newly_refused, newly_allowed, undetermined };

// Requests to one origin that fare alike.
struct ReplayGroup {
  Shift shift = Shift::undetermined;
  std::string origin;  // Printable, as is all text here.
  std::string cause;   // The reason of the refusal, new or lifted, or what the events lack.
  std::string rule;

  auto operator<=>(const ReplayGroup&) const = default;
};

struct Replayed {
  std::uint64_t unchanged = 0;
  std::map<ReplayGroup, std::map<std::string, std::uint64_t>> groups;  // Each with its requests, and how often.
};

// What was only observed counts as allowed, and `policy` is taken as enforced. `params` replace the sessions' own.
Replayed replay(const std::shared_ptr<const Policy>& policy, const History& history, const Params& params,
                std::span<const IpNetwork> private_networks);

}  // namespace sallyport::policy
