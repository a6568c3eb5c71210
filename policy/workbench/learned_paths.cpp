#include "policy/workbench/learned_paths.hpp"

#include <algorithm>

#include "policy/patterns/path_pattern.hpp"
#include "policy/request_view.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

constexpr std::size_t shortest_hash = 7, shortest_random = 12;

// A number, a hash, a UUID, or random letters and digits after a prefix such as `msg_`.
bool is_identifier(std::string_view text) {
  const auto digits = std::ranges::count_if(text, is_digit);
  if (digits == 0 || digits == std::ssize(text)) return digits > 0;
  if (std::ranges::all_of(text, [](char c) { return hex_value(c) >= 0 || c == '-'; })) {
    return text.size() >= shortest_hash;
  }
  const std::string_view tail = text.substr(text.find_last_of("_-") + 1);
  return tail.size() >= shortest_random && std::ranges::count_if(tail, is_digit) > 1 &&
         std::ranges::all_of(tail, [](char c) { return is_alpha(c) || is_digit(c); });
}

std::string literal(std::string_view segment) {
  return is_inert(segment) && segment.find('/') == std::string_view::npos ? std::string(segment)
                                                                          : percent_encode(segment);
}

std::string joined(const std::vector<std::string>& segments) {
  std::string text;
  for (const std::string& segment : segments) text += concat("/", segment);
  return text.empty() ? "/" : text;
}

}  // namespace

bool LearnedPaths::add(const Recorded& request) {
  const Authority anywhere;
  const std::string target = request.url().substr(request.origin().size());
  const Request parsed{request.scheme, anywhere, request.method, target, {}, 0, {}};
  const RequestView view(parsed);
  if (!view.fault().empty()) return false;
  // An allow rule must match every reading, so each gets a pattern.
  std::vector<Path> readings;
  for (const PathReading& reading : view.paths()) {
    if (!reading.applies_to(EncodedSlashes::unknown)) continue;
    Path& path = readings.emplace_back();
    std::ranges::transform(reading.segments, std::back_inserter(path), literal);
    if (std::ranges::count(path, "") > 0 || !PathPattern::parse(joined(path))) return false;
  }
  if (readings.size() > 1 || request.is_push()) {
    for (const Path& path : readings) exact_.insert(joined(path));
    return true;
  }
  const Path& path = readings.front();
  Path shape = path;
  for (std::string& segment : shape) {
    if (is_identifier(segment) && segment != request.account) segment = "*";
  }
  Path& pattern = by_shape_.try_emplace(std::move(shape), path).first->second;
  for (std::size_t i = 0; i < path.size(); ++i) {
    if (pattern[i] != path[i]) pattern[i] = "*";
  }
  return true;
}

std::set<std::string> LearnedPaths::patterns() const {
  std::set<std::string> all = exact_;
  for (const auto& [shape, pattern] : by_shape_) all.insert(joined(pattern));
  return all;
}

}  // namespace sallyport::policy
