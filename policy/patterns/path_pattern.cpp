#include "policy/patterns/path_pattern.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

constexpr std::size_t longest_pattern = 4096;

Result<Glob> parse_part(std::string_view text) {
  if (text == "**" || text == "{account}") return Glob::parse_segment("*");
  if (text.empty()) return Error{"a path pattern cannot hold an empty segment"};
  if (text.find("**") != std::string_view::npos) return Error{"'**' stands for whole segments, as in /a/**/b"};
  if (text.find_first_of("{}") != std::string_view::npos) {
    return Error{"only {account} is captured, as a whole segment; '*' matches any segment"};
  }
  if (text.find_first_of("?#") != std::string_view::npos) {
    return Error{"a path has no query or fragment; match the query with 'query'"};
  }
  auto glob = Glob::parse_segment(text);
  if (glob && (glob->literal() == "." || glob->literal() == "..")) return Error{"a path cannot hold a dot segment"};
  return glob;
}

// Compares from one end, as far as both patterns have fixed positions.
template <class Iterator>
bool ends_agree(Iterator a, const Iterator& a_end, Iterator b, const Iterator& b_end) {
  for (; a != a_end && b != b_end; ++a, ++b) {
    if (a->spans || b->spans) return true;
    if (!a->glob.may_overlap(b->glob)) return false;
  }
  const auto spans = [](const PathPattern::Part& part) { return part.spans; };
  return std::all_of(a, a_end, spans) && std::all_of(b, b_end, spans);
}

}  // namespace

Result<PathPattern> PathPattern::parse(std::string_view text) {
  if (!text.starts_with('/')) return Error{"a path starts with '/'"};
  if (text.size() > longest_pattern) return Error{"a pattern has at most 4096 bytes"};
  PathPattern pattern;
  pattern.parts.reserve(std::ranges::count(text, '/'));
  for (text.remove_prefix(1); !text.empty();) {
    const std::string_view segment = take_until(text, '/');
    auto glob = parse_part(segment);
    if (!glob) return glob.error();
    if (segment == "{account}") pattern.accounts.push_back(static_cast<int>(pattern.parts.size()));
    pattern.parts.push_back({*std::move(glob), segment == "**"});
  }
  for (int& position : pattern.accounts) {
    const std::span<const Part> parts = pattern.parts;
    if (std::ranges::none_of(parts.first(position), &Part::spans)) continue;
    if (std::ranges::any_of(parts.subspan(position), &Part::spans)) {
      return Error{"{account} between two '**' could be any segment"};
    }
    position -= static_cast<int>(parts.size());
  }
  return pattern;
}

bool PathPattern::matches(Segments segments, Case letters) const {
  // After a mismatch, the latest `**` takes one more segment. Earlier ones never need to.
  std::size_t part = 0, after_span = 0, span_end = 0;
  for (std::size_t at = 0; at < segments.size();) {
    if (part < parts.size() && parts[part].spans) {
      after_span = ++part;
      if (part == parts.size()) return true;
      span_end = at;
    } else if (part < parts.size() && parts[part].glob.matches(segments[at], letters)) {
      ++part;
      ++at;
    } else if (after_span > 0) {
      part = after_span;
      at = ++span_end;
    } else {
      return false;
    }
  }
  return std::ranges::all_of(std::span(parts).subspan(part), &Part::spans);
}

bool PathPattern::may_overlap(const PathPattern& other) const {
  return ends_agree(parts.begin(), parts.end(), other.parts.begin(), other.parts.end()) &&
         ends_agree(parts.rbegin(), parts.rend(), other.parts.rbegin(), other.parts.rend());
}

}  // namespace sallyport::policy
