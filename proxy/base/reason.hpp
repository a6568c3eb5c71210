// Why something was refused. The names are public: replies, events and policy tests carry them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sallyport {

// The journal stores these numbers, so new reasons go at the end.
enum class Reason : std::uint8_t {
  none,
  host_not_allowed,
  path_not_allowed,
  method_not_allowed,
  account_not_allowed,
  condition_not_met,
  denied_by_rule,
  foreign_credential,
  token_misuse,
  address_not_allowed,
  malformed_request,
  missing_token,
  unknown_session,
  too_large,
  authority_mismatch,
  limit_exceeded,
  upstream_failed,
  secret_unavailable,
  audit_unavailable,
  aborted,          // An allowed exchange that did not run to its end. Only events carry it.
  secret_redacted,  // A reply held a secret, which the sandbox did not get. Only events carry it.
};
constexpr Reason last_reason = Reason::secret_redacted;

// Empty for `none`.
std::string_view name_of(Reason reason);
std::optional<Reason> parse_reason(std::string_view name);
// The usual HTTP status of a refusal for this reason.
std::uint16_t status_of(Reason reason);
// The error type of the Proxy-Status header (RFC 9209).
std::string_view proxy_status_of(Reason reason);

}  // namespace sallyport
