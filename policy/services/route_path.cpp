#include "policy/services/route_path.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t most_expansions = 4096;

// The bound before the part at `index`, unless a `**` on each side leaves it open.
std::optional<RoutePath::Bound> bound_at(std::span<const PathPattern::Part> parts, std::size_t index) {
  if (std::ranges::none_of(parts.first(index), &PathPattern::Part::spans)) return RoutePath::Bound{index, false};
  if (std::ranges::any_of(parts.subspan(index), &PathPattern::Part::spans)) return std::nullopt;
  return RoutePath::Bound{parts.size() - index, true};
}

std::vector<std::string> choices_in(std::string_view inner, const NamedLists& lists) {
  if (const auto list = lists.find(inner); list != lists.end()) return list->second;
  if (inner.find(',') == npos) return {concat("{", inner, "}")};
  std::vector<std::string> choices;
  if (inner.ends_with(',')) choices.emplace_back();
  while (!inner.empty()) choices.emplace_back(take_until(inner, ','));
  return choices;
}

}  // namespace

Segments RoutePath::Capture::of(Segments segments) const {
  const auto index = [&](Bound bound) { return bound.from_end ? segments.size() - bound.count : bound.count; };
  return segments.subspan(index(begin), index(end) - index(begin));
}

Result<RoutePath> RoutePath::parse(std::string_view text) {
  if (!text.starts_with('/')) return Error{"a path starts with '/'"};
  text.remove_prefix(1);
  RoutePath path;
  std::string plain = text.empty() ? "/" : "";
  for (std::size_t index = 0; !text.empty(); ++index) {
    std::string_view segment = take_until(text, '/');
    if (segment.starts_with('{') && segment.ends_with('}')) {
      segment = segment.substr(1, segment.size() - 2);
      const std::string_view kind = take_until(segment, ':');
      const bool is_id = kind == "id" && !segment.empty();
      if (!is_id && kind != "account") return Error{"expected {account}, {account:PATTERN} or {id:LOOKUP}"};
      Capture* last = path.captures.empty() ? nullptr : &path.captures.back();
      if (!is_id && last != nullptr && last->lookup.empty() && last->end.count == index) {
        ++last->end.count;
      } else {
        path.captures.push_back({{index}, {index + 1}, std::string(is_id ? segment : "")});
      }
      if (is_id || segment.empty()) segment = "*";
    }
    plain += concat("/", segment);
  }
  auto pattern = PathPattern::parse(plain);
  if (!pattern) return pattern.error();
  path.pattern = *std::move(pattern);
  for (Capture& capture : path.captures) {
    const auto begin = bound_at(path.pattern.parts, capture.begin.count);
    const auto end = bound_at(path.pattern.parts, capture.end.count);
    if (!begin || !end) return Error{"an account between two '**' could be any segment"};
    capture.begin = *begin;
    capture.end = *end;
  }
  return path;
}

bool RoutePath::matches(Segments segments, Case letters) const {
  return pattern.matches(segments, letters) && std::ranges::all_of(captures, [&](const Capture& capture) {
           return capture.lookup.empty() || parse_decimal(capture.of(segments).front()).has_value();
         });
}

Result<std::vector<std::string>> expand_braces(std::string_view text, const NamedLists& lists) {
  std::vector<std::string> all{""};
  for (std::size_t open = text.find('{'); open != npos; open = text.find('{')) {
    const std::size_t close = text.find('}', open);
    if (close == npos) return Error{"'{' is never closed"};
    const auto choices = choices_in(text.substr(open + 1, close - open - 1), lists);
    if (all.size() * choices.size() > most_expansions) return Error{"the braces make more than 4096 values"};
    std::vector<std::string> longer;
    for (const std::string& start : all) {
      for (const std::string& choice : choices) longer.push_back(concat(start, text.substr(0, open), choice));
    }
    all = std::move(longer);
    text.remove_prefix(close + 1);
  }
  for (std::string& each : all) each += text;
  return all;
}

}  // namespace sallyport::policy
