#include "proxy/audit/times.hpp"

#include <array>
#include <chrono>
#include <ctime>

#include "policy/file/units.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

bool take_one_of(std::string_view& rest, std::string_view characters) {
  if (rest.empty() || characters.find(rest.front()) == std::string_view::npos) return false;
  rest.remove_prefix(1);
  return true;
}

bool take_number(std::string_view& rest, std::size_t digits, unsigned most, int& value) {
  const auto number = parse_decimal(rest.substr(0, digits));
  if (rest.size() < digits || !number || *number > most) return false;
  rest.remove_prefix(digits);
  value = static_cast<int>(*number);
  return true;
}

// HH:MM[:SS[.FRACTION]][Z|+HH[[:]MM]], as milliseconds after midnight UTC.
std::optional<std::int64_t> parse_clock(std::string_view rest) {
  int hour = 0, minute = 0, second = 0, milliseconds = 0, zone_hours = 0, zone_minutes = 0;
  if (!take_number(rest, 2, 23, hour) || !take_one_of(rest, ":") || !take_number(rest, 2, 59, minute) ||
      (take_one_of(rest, ":") && !take_number(rest, 2, 60, second))) {
    return std::nullopt;
  }
  if (take_one_of(rest, ".,")) {
    for (int digit = 0, worth = 100; take_number(rest, 1, 9, digit); worth /= 10) milliseconds += digit * worth;
  }
  rest = trim(rest);
  const int sign = rest.starts_with('-') ? -1 : 1;
  if (take_one_of(rest, "+-")) {
    if (!take_number(rest, 2, 23, zone_hours)) return std::nullopt;
    if ((take_one_of(rest, ":") || !rest.empty()) && !take_number(rest, 2, 59, zone_minutes)) return std::nullopt;
  } else {
    take_one_of(rest, "Zz");
  }
  if (!rest.empty()) return std::nullopt;
  const std::int64_t minutes = hour * 60 + minute - sign * (zone_hours * 60 + zone_minutes);
  return (minutes * 60 + second) * 1000 + milliseconds;
}

std::optional<std::int64_t> parse_date(std::string_view rest) {
  int year = 0, month = 0, day = 0;
  if (!take_number(rest, 4, 9999, year) || !take_one_of(rest, "-") || !take_number(rest, 2, 12, month) ||
      !take_one_of(rest, "-") || !take_number(rest, 2, 31, day)) {
    return std::nullopt;
  }
  const auto date = std::chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  const std::int64_t midnight = std::chrono::milliseconds(std::chrono::sys_days(date).time_since_epoch()).count();
  if (rest.empty()) return midnight;
  const auto clock = take_one_of(rest, "Tt ") ? parse_clock(rest) : std::nullopt;
  if (!clock) return std::nullopt;
  return midnight + *clock;
}

}  // namespace

std::string format_time(std::int64_t time_ms, bool milliseconds) {
  const std::time_t seconds = time_ms / 1000;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 40> text{};
  const std::string_view whole(text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts));
  if (!milliseconds) return concat(whole, "Z");
  return concat(whole, ".", std::to_string(1000 + time_ms % 1000).substr(1), "Z");
}

Result<std::int64_t> parse_time(std::string_view text, std::int64_t now_ms) {
  text = trim(text);
  if (const auto date = parse_date(text)) return *date;
  // Only counts as long as today's are taken, so that 2026, 20260301 or 90 is not read as a moment in 1970.
  if (const auto count = parse_decimal(text); count && (text.size() == 10 || text.size() == 13)) {
    return static_cast<std::int64_t>(text.size() == 10 ? *count * 1000 : *count);
  }
  if (const auto age = policy::parse_duration(text)) return now_ms - age->count();
  return Error{"expected a time such as 2026-03-01 or 2026-03-01T09:30:00Z, or an age such as 15m"};
}

}  // namespace sallyport::audit
