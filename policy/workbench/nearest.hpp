// The rules that come nearest to allowing a refused request, and the smallest change that does.
#pragma once

#include "policy/example.hpp"

namespace sallyport::policy::review {

struct NearRule {
  std::string id, position;
  Reason reason = Reason::none;    // What it alone says of the request.
  std::vector<std::string> edits;  // With these it allows the request; empty if none were found or are needed.
};

// All of its text is printable ASCII.
struct Nearest {
  std::vector<NearRule> rules;
  std::vector<std::string> change;  // Steps after which the evaluator allows the request; empty if none were found.
};

// `policy` is `text`, as it was loaded from `file` with `options`.
Nearest find_nearest(const std::shared_ptr<const Policy>& policy, std::string_view text, const std::string& file,
                     const LoadOptions& options, const Example& request, std::span<const IpNetwork> private_networks);

}  // namespace sallyport::policy::review
