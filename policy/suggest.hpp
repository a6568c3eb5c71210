// What would let a refused request through.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "policy/request.hpp"
#include "proxy/base/reason.hpp"

namespace sallyport::policy {

// All of its text may come from a sandbox.
struct Refused {
  Scheme scheme = Scheme::https;
  std::string_view host;
  std::uint16_t port = 0;   // 0 where only a name was looked up.
  std::string_view method;  // Empty, or CONNECT, where no request was read.
  std::string_view path;
  std::string_view account;
  Reason reason = Reason::none;
  std::string_view service, action, credential;  // As in the decision.
  std::string_view refs;                         // Of a push, separated by spaces.
  bool foreign = false;                          // It was stopped with someone else's credential.
};

// One line of printable ASCII, or empty where no change to the policy would help.
struct Suggestion {
  bool is_rule = false;  // `text` is an item for the `allow` list: - {host: "example.com", methods: [GET]}
  std::string text;
};

Suggestion suggest(const Refused& refused);

}  // namespace sallyport::policy
