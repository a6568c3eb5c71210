// Sizes and durations as people write them: units in any case, with or without a space.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "proxy/base/result.hpp"

namespace sallyport::policy {

// 512, 64KiB, 1.5 GB. KB counts in 1000s; KiB and a bare K in 1024s.
Result<std::uint64_t> parse_size(std::string_view text);
// 250ms, 30s, 10 min, 1h30m, 7d; at most 100 years. Only 0 needs no unit.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);

}  // namespace sallyport::policy
