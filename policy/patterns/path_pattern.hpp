// A pattern over the decoded segments of a path.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "policy/patterns/glob.hpp"

namespace sallyport::policy {

using Segments = std::span<const std::string_view>;

struct PathPattern {
  struct Part {
    Glob glob;
    bool spans = false;  // `**`

    bool operator==(const Part&) const = default;
  };

  std::vector<Part> parts;
  // Where each {account} stands: counted from the first segment, or if negative from past the last.
  std::vector<int> accounts;

  static Result<PathPattern> parse(std::string_view text);
  bool matches(Segments segments, Case letters) const;
  // False only if no path matches both.
  bool may_overlap(const PathPattern& other) const;
  bool operator==(const PathPattern&) const = default;
};

// The segment at one of a matching pattern's `accounts`.
inline std::string_view segment_at(Segments segments, int position) {
  return segments[position < 0 ? std::ssize(segments) + position : position];
}

}  // namespace sallyport::policy
