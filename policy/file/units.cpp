#include "policy/file/units.hpp"

#include <algorithm>
#include <optional>
#include <span>

#include "policy/file/yaml.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

struct Unit {
  std::string_view names;  // Separated by spaces.
  std::uint64_t factor;
};

constexpr std::uint64_t day = 86'400'000;
constexpr std::uint64_t longest_duration = day * 36'525;
constexpr std::size_t most_decimals = 6;

constexpr Unit size_units[] = {{"b byte bytes", 1},       {"kb", 1'000},
                               {"mb", 1'000'000},         {"gb", 1'000'000'000},
                               {"tb", 1'000'000'000'000}, {"k ki kib", 1ULL << 10},
                               {"m mi mib", 1ULL << 20},  {"g gi gib", 1ULL << 30},
                               {"t ti tib", 1ULL << 40}};
constexpr Unit time_units[] = {{"ms msec millisecond milliseconds", 1},
                               {"s sec secs second seconds", 1'000},
                               {"m min mins minute minutes", 60'000},
                               {"h hr hrs hour hours", 3'600'000},
                               {"d day days", day},
                               {"w week weeks", 7 * day}};

template <class Test>
std::string_view take_while(std::string_view& rest, Test test) {
  const std::string_view first = rest.substr(0, std::ranges::find_if_not(rest, test) - rest.begin());
  rest = trim(rest.substr(first.size()));
  return first;
}

std::optional<std::uint64_t> factor_of(std::string_view name, std::span<const Unit> units) {
  for (auto [names, factor] : units) {
    while (!names.empty()) {
      if (iequals(take_until(names, ' '), name)) return factor;
    }
  }
  return std::nullopt;
}

// Takes NUMBER UNIT from the front of `rest`.
std::optional<std::uint64_t> take_amount(std::string_view& rest, std::span<const Unit> units) {
  std::string_view decimals = take_while(rest, [](char c) { return is_digit(c) || c == '.'; });
  const auto whole = parse_decimal(take_until(decimals, '.'));
  const auto fraction = decimals.empty() ? 0 : parse_decimal(decimals);
  const auto factor = factor_of(take_while(rest, is_alpha), units);
  if (!whole || !fraction || !factor || decimals.size() > most_decimals || *whole >= INT64_MAX / *factor) {
    return std::nullopt;
  }
  std::uint64_t part = *fraction * *factor;
  for (std::size_t i = 0; i < decimals.size(); ++i) part /= 10;
  return *whole * *factor + part;
}

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  std::string_view rest = trim(text);
  if (const auto bytes = parse_decimal(rest)) return *bytes;
  const auto amount = take_amount(rest, size_units);
  if (!amount || !rest.empty()) return Error{concat(yaml::quote(text), " is not a size such as 512, 64KiB or 10MB")};
  return *amount;
}

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  std::string_view rest = trim(text);
  if (rest == "0") return std::chrono::milliseconds(0);
  std::uint64_t total = 0;
  do {
    const auto amount = take_amount(rest, time_units);
    if (!amount) return Error{concat(yaml::quote(text), " is not a duration such as 30s, 10m, 1h30m or 7d")};
    total += *amount;
    if (total > longest_duration) return Error{concat(yaml::quote(text), " is longer than 100 years")};
  } while (!rest.empty());
  return std::chrono::milliseconds(total);
}

}  // namespace sallyport::policy
