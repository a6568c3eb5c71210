// Works out which record is at fault in a batch whose seal is wrong.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sallyport::audit {

struct Damage {
  std::string_view kind;     // changed, removed or reordered.
  std::uint64_t record = 0;  // From 1 in its chain.
  std::uint64_t offset = 0;  // In its segment.
  std::string detail;
};

// The batch is at byte `start` of `segment`. `records_before` is unknown just after segments that retention removed.
Damage diagnose(std::string_view segment, std::uint64_t start, std::optional<std::uint64_t> records_before,
                std::uint64_t chain);

}  // namespace sallyport::audit
