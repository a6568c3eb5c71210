// An event as OCSF 1.8.0. docs/audit.md lists the fields, which are a public contract.
#pragma once

#include <string>

#include "proxy/audit/event.hpp"

namespace sallyport::audit {

// One line of JSON, with no newline.
std::string to_ocsf(const Event& event, std::int64_t logged_ms);

}  // namespace sallyport::audit
