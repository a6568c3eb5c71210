// Turns a rule as written into one ready to match, and refuses a bad one.
#pragma once

#include "policy/credentials.hpp"
#include "policy/rule.hpp"

namespace sallyport::policy {

struct RuleSource {
  const yaml::Node* node;
  Effect effect;
  std::string default_id;
};

// Values whose parameters `expander` lacks are left out, and such a rule is only good for its errors.
Rule read_rule(const RuleSource& source, const CredentialTable& credentials, Expander& expander);

}  // namespace sallyport::policy
