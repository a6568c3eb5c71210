// A verdict, and what the gateway must do to the request to carry it out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/base/reason.hpp"

namespace sallyport::policy {

struct Rule;

// A credential of the policy with its parameters filled in.
struct Credential {
  std::string name;
  std::string secret;            // A reference such as store://api. A file:// path is absolute.
  std::vector<std::string> env;  // The variables that hold its token in the sandbox.
  std::string prefix;            // How its token starts; may be empty.
  std::optional<std::string> user;
  // `inject`, split: the field is written as NAME: BEFORE secret AFTER. No name means no injection.
  std::string inject_name, inject_before, inject_after;
};

// One change to a watched place.
struct Edit {
  enum class Place : std::uint8_t { header, query };
  enum class Change : std::uint8_t {
    remove,               // The whole field or query parameter.
    swap,                 // `token` becomes the secret.
    swap_basic_user,      // The value becomes Basic with the secret and `other_half`.
    swap_basic_password,  // The value becomes Basic with `other_half` and the secret.
  };

  Place place = Place::header;
  Change change = Change::remove;
  std::size_t field = 0;  // For a header, its index in Request::fields.
  // For `swap`, the token's bytes inside the field's value or inside Request::target. To remove a
  // query parameter, its NAME=VALUE inside Request::target, without separators.
  std::string_view token;
  std::string other_half;  // With the credential's `user` already applied.
};

// It borrows from the request and from the Binding that made it.
struct Decision {
  Reason reason = Reason::none;
  bool observed = false;  // `mode: observe`: `reason` is recorded, and the request goes through unchanged.
  std::string message;    // For a refusal, one sentence for the sandbox: printable, with no credential or address.

  const Rule* rule = nullptr;  // The rule that allowed or denied, or that got furthest.
  std::string_view rule_id;
  std::string account;

  const Credential* credential = nullptr;  // To spend; for missing_token and token_misuse, the one concerned.
  bool inject = false;
  std::vector<Edit> edits;  // Query edits are in the order of the target.
  bool strip_cookies = false;
  std::optional<std::uint64_t> max_body;  // For the gateway to enforce on a body of unknown size.
  std::string foreign;                    // Someone else's credential, for the event's fingerprint.
  bool counts_as_host = false;            // The name is under a wildcard and counts against `limits.hosts`.

  bool allowed() const { return reason == Reason::none || observed; }
};

}  // namespace sallyport::policy
