// An event as OCSF 1.8.0. docs/audit.md lists the fields, which are a public contract.
#pragma once

#include <string>

#include "proxy/audit/event.hpp"
#include "proxy/audit/json_fields.hpp"

namespace sallyport::audit {

// OCSF's `severity_id`.
enum class Severity : std::uint8_t { informational = 1, low = 2, high = 4 };

Severity severity_of(const Event& event);

// One line of JSON, with no newline. Past `largest` bytes its long texts are cut, and it says so.
std::string to_ocsf(const Event& event, std::int64_t logged_ms, std::size_t largest = SIZE_MAX);
// The fields of `event`, but for its id, for a caller that adds its own.
void add_ocsf(Fields& out, const Event& event, std::int64_t logged_ms);

}  // namespace sallyport::audit
