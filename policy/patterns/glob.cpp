#include "policy/patterns/glob.hpp"

#include <algorithm>
#include <vector>

#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

constexpr char up_to_slash = '\x01';
constexpr char anything = '\x02';
constexpr std::size_t longest_pattern = 4096;

bool is_wildcard(char c) {
  return c == up_to_slash || c == anything;
}

bool same(std::string_view a, std::string_view b, Case letters) {
  return letters == Case::exact ? a == b : iequals(a, b);
}

std::string_view last(std::string_view text, std::size_t count) {
  return text.substr(text.size() - count);
}

// reached[i] says that the first i bytes of `code` match the text so far.
bool simulate(std::string_view code, std::string_view text, Case letters) {
  std::vector<char> reached(code.size() + 1);
  reached[0] = 1;
  for (std::size_t i = 0; i < code.size() && is_wildcard(code[i]); ++i) reached[i + 1] = 1;
  for (const char c : text) {
    bool before = std::exchange(reached[0], 0) != 0;
    for (std::size_t i = 0; i < code.size(); ++i) {
      const bool held = reached[i + 1] != 0;
      const bool now = is_wildcard(code[i]) ? reached[i] != 0 || (held && (code[i] == anything || c != '/'))
                                            : before && same({&code[i], 1}, {&c, 1}, letters);
      reached[i + 1] = static_cast<char>(now);
      before = held;
    }
  }
  return reached.back() != 0;
}

Status check_text(std::string_view text) {
  if (text.size() > longest_pattern) return Error{"a pattern has at most 4096 bytes"};
  if (std::ranges::any_of(text, is_control)) return Error{"a pattern cannot hold a control character"};
  return Done{};
}

}  // namespace

Glob::Glob(std::string code)
    : code_(std::move(code)),
      wildcards_(static_cast<std::uint32_t>(std::ranges::count_if(code_, is_wildcard))),
      head_(static_cast<std::uint32_t>(std::ranges::find_if(code_, is_wildcard) - code_.begin())),
      tail_(static_cast<std::uint32_t>(std::find_if(code_.rbegin(), code_.rend(), is_wildcard) - code_.rbegin())) {}

Result<Glob> Glob::parse(std::string_view text) {
  if (const Status status = check_text(text); !status) return status.error();
  std::string code;
  for (const char c : text) {
    if (c != '*') {
      code += c;
    } else if (code.ends_with(anything)) {
      return Error{"a pattern cannot hold '***'"};
    } else if (code.ends_with(up_to_slash)) {
      code.back() = anything;
    } else {
      code += up_to_slash;
    }
  }
  return Glob(std::move(code));
}

Result<Glob> Glob::parse_segment(std::string_view text) {
  std::string code;
  for (std::string_view rest = text; !rest.empty();) {
    const bool starred = rest.find('*') != std::string_view::npos;
    const auto piece = percent_decode(take_until(rest, '*'));
    if (!piece) return Error{"a broken escape; write a percent sign as %25"};
    if (const Status status = check_text(*piece); !status) return status.error();
    code += *piece;
    if (starred) code += anything;
  }
  return Glob(std::move(code));
}

bool Glob::matches(std::string_view text, Case letters) const {
  const std::string_view code = code_;
  if (is_literal()) return same(code, text, letters);
  if (text.size() < code.size() - wildcards_ || !same(code.substr(0, head_), text.substr(0, head_), letters) ||
      !same(last(code, tail_), last(text, tail_), letters)) {
    return false;
  }
  const std::string_view middle = text.substr(head_, text.size() - head_ - tail_);
  if (wildcards_ == 1) return code[head_] == anything || middle.find('/') == std::string_view::npos;
  return simulate(code.substr(head_, code.size() - head_ - tail_), middle, letters);
}

bool Glob::may_overlap(const Glob& other) const {
  if (is_literal()) return other.matches(code_, Case::any);
  if (other.is_literal()) return matches(other.code_, Case::any);
  const std::size_t head = std::min(head_, other.head_);
  const std::size_t tail = std::min(tail_, other.tail_);
  return istarts_with(code_, std::string_view(other.code_).substr(0, head)) &&
         iequals(last(code_, tail), last(other.code_, tail));
}

bool Glob::is_unbounded() const {
  return std::ranges::all_of(code_, [](char c) { return is_wildcard(c) || c == '/'; });
}

bool any_matches(std::span<const Glob> globs, std::string_view text, Case letters) {
  return std::ranges::any_of(globs, [&](const Glob& glob) { return glob.matches(text, letters); });
}

}  // namespace sallyport::policy
