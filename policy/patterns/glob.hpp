// A text pattern with `*` and `**`. Matching takes at most the product of the two lengths.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "proxy/base/result.hpp"

namespace sallyport::policy {

enum class Case : std::uint8_t { exact, any };

class Glob {
 public:
  // `*` stops at a slash and `**` does not.
  static Result<Glob> parse(std::string_view text);
  // One segment of a path: `*` is any text, and escapes are decoded, so that %2A is a star.
  static Result<Glob> parse_segment(std::string_view text);

  bool matches(std::string_view text, Case letters) const;
  // False only if no text matches both, in any case.
  bool may_overlap(const Glob& other) const;
  bool is_literal() const { return wildcards_ == 0; }
  const std::string& literal() const { return code_; }
  // It holds nothing but wildcards and slashes.
  bool is_unbounded() const;
  bool operator==(const Glob&) const = default;

 private:
  explicit Glob(std::string code);

  std::string code_;  // The wildcards are control characters, which no pattern holds.
  std::uint32_t wildcards_ = 0;
  std::uint32_t head_ = 0, tail_ = 0;  // The literal bytes at each end.
};

bool any_matches(std::span<const Glob> globs, std::string_view text, Case letters);

}  // namespace sallyport::policy
