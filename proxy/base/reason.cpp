#include "proxy/base/reason.hpp"

#include <array>

namespace sallyport {
namespace {

struct Row {
  std::string_view name;
  std::uint16_t status;
  std::string_view proxy_status;
};

constexpr std::string_view denied = "http_request_denied";

constexpr std::array<Row, static_cast<std::size_t>(last_reason) + 1> rows{{
    {"", 200, ""},
    {"host_not_allowed", 403, denied},
    {"path_not_allowed", 403, denied},
    {"method_not_allowed", 403, denied},
    {"account_not_allowed", 403, denied},
    {"condition_not_met", 403, denied},
    {"denied_by_rule", 403, denied},
    {"foreign_credential", 403, denied},
    {"token_misuse", 403, denied},
    {"address_not_allowed", 403, "destination_ip_prohibited"},
    {"malformed_request", 400, "http_request_error"},
    {"missing_token", 401, denied},
    {"unknown_session", 407, denied},
    {"too_large", 413, "http_request_error"},
    {"authority_mismatch", 421, "http_request_error"},
    {"limit_exceeded", 429, denied},
    {"upstream_failed", 502, "destination_unavailable"},
    {"secret_unavailable", 503, "proxy_internal_error"},
    {"audit_unavailable", 503, "proxy_internal_error"},
    {"aborted", 502, "connection_terminated"},
    {"secret_redacted", 502, "http_protocol_error"},
}};

const Row& row(Reason reason) {
  return rows.at(static_cast<std::size_t>(reason));
}

}  // namespace

std::string_view name_of(Reason reason) {
  return row(reason).name;
}

std::optional<Reason> parse_reason(std::string_view name) {
  for (std::size_t i = 1; i < rows.size(); ++i) {
    if (rows[i].name == name) return static_cast<Reason>(i);
  }
  return std::nullopt;
}

std::uint16_t status_of(Reason reason) {
  return row(reason).status;
}

std::string_view proxy_status_of(Reason reason) {
  return row(reason).proxy_status;
}

}  // namespace sallyport
