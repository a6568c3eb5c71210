// Matches the rules that name a service or read the body. Their verdict may have to wait.
#pragma once

#include "policy/rules/rule.hpp"

namespace sallyport::policy {

struct Route;

// A test that is in doubt passes, so a match with `doubts` is not final.
struct DeepMatch : Match {
  const Route* route = nullptr;
  std::string_view objection;  // For condition_not_met and too_large: it follows "Rule 'x' ".
  Doubts doubts;
};

// As match_allow and match_deny.
DeepMatch deep_match_allow(const Rule& rule, const RequestView& view);
DeepMatch deep_match_deny(const Rule& rule, const RequestView& view);
// The action that the request belongs to, if the rule's service has one that the rule does not list.
std::string_view unlisted_action(const Rule& rule, const RequestView& view);

}  // namespace sallyport::policy
