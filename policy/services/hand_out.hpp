// Where a service's reply holds a credential that it hands out, and what that credential is for.
#pragma once

#include <optional>
#include <vector>

#include "policy/body/json.hpp"
#include "policy/file/yaml.hpp"

namespace sallyport::policy {

struct ReplyPlace {
  std::string header;  // Empty for a place in a JSON body.
  body::JsonPointer pointer;
};

struct HandOut {
  ReplyPlace token;
  // The URL that it is for, in the same part of the reply. Where the two pointers start alike, so do their matches.
  // Without one, it is for the hosts of the rule.
  std::optional<ReplyPlace> url;
};

// A route's `hands_out`.
std::vector<HandOut> read_hand_outs(const yaml::Node& node);

}  // namespace sallyport::policy
