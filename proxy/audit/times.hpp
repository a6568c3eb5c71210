// Times as people read and write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proxy/base/result.hpp"

namespace sallyport::audit {

// 2026-03-01T09:30:00Z, or with `milliseconds` 2026-03-01T09:30:00.250Z.
std::string format_time(std::int64_t time_ms, bool milliseconds = false);
// A date with or without a time (UTC unless it has an offset), a count since the epoch, or an age such as 15m.
Result<std::int64_t> parse_time(std::string_view text, std::int64_t now_ms);

}  // namespace sallyport::audit
