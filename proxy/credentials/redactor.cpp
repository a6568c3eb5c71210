#include "proxy/credentials/redactor.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::credentials {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t longest_escape = 6;  // \u002f, for each byte.
constexpr unsigned percent_bit = 1, backslash_bit = 2;

constexpr bool is_plain(char c) {
  return is_alpha(c) || is_digit(c);
}

constexpr unsigned ambiguity_of(char c) {
  if (c == '%') return percent_bit;
  return c == '\\' ? backslash_bit : 0;
}

// Every byte of a download passes through here. The compiler vectorises the inner loop, which rules out most blocks
// by three of the anchor's bytes.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
__attribute__((target_clones("avx2", "default")))
#endif
std::size_t
find_anchor(std::string_view text, std::string_view anchor, std::size_t from) {
  constexpr std::size_t block = 256;
  if (anchor.empty()) return from < text.size() ? from : npos;
  const std::size_t middle = anchor.size() / 2, last = anchor.size() - 1;
  const char a = anchor[0], b = anchor[middle], c = anchor[last];
  for (; from + block + last <= text.size(); from += block) {
    const char* at = text.data() + from;
    unsigned char any = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < block; ++i) {
      any |= static_cast<unsigned char>(-(at[i] == a) & -(at[i + middle] == b) & -(at[i + last] == c));
    }
    if (any == 0) continue;
    if (const std::size_t hit = text.substr(from, block + last).find(anchor); hit != npos) return from + hit;
  }
  return text.find(anchor, from);
}

// Reads one spelling of a secret from the front of a text.
class Spelling {
 public:
  Spelling(std::string_view secret, std::string_view text) : secret_(secret), text_(text) {}

  // A `%` or `\` of the secret could start an escape too, so `escaped` says for each kind whether it is one.
  bool read(unsigned escaped) {
    while (!secret_.empty()) {
      const char c = secret_.front();
      const unsigned ambiguity = ambiguity_of(c);
      const bool as_written = is_plain(c) || (ambiguity != 0 ? (ambiguity & escaped) == 0 : text_.starts_with(c));
      if (as_written ? !take(c) : !take_escape(c)) return false;
      secret_.remove_prefix(1);
    }
    return true;
  }
  std::size_t unread() const { return text_.size(); }
  bool ran_out() const { return ran_out_; }

 private:
  bool take(char c) {
    ran_out_ = text_.empty();
    if (!text_.starts_with(c)) return false;
    text_.remove_prefix(1);
    return true;
  }

  bool take_hex(unsigned value, unsigned digits) {
    while (digits-- > 0) {
      const unsigned digit = value >> (digits * 4) & 15;
      if (!take("0123456789abcdef"[digit]) && !take("0123456789ABCDEF"[digit])) return false;
    }
    return true;
  }

  bool take_escape(char c) {
    if (c == ' ' && take('+')) return true;
    if (take('%')) return take_hex(static_cast<unsigned char>(c), 2);
    if (!take('\\')) return false;
    if (take('u')) return take_code_point();
    constexpr std::string_view written = "\"\\/\b\f\n\r\t", letters = "\"\\/bfnrt";
    const std::size_t at = written.find(c);
    return at != npos && take(letters[at]);
  }

  // It leaves the character's last byte in `secret_`.
  bool take_code_point() {
    unsigned point = static_cast<unsigned char>(secret_.front());
    const std::size_t more = std::size_t{point >= 0xc0} + std::size_t{point >= 0xe0} + std::size_t{point >= 0xf0};
    if (more >= secret_.size()) return false;
    if (more > 0) point &= 0x3fU >> more;
    for (std::size_t i = 1; i <= more; ++i) point = point << 6 | (static_cast<unsigned char>(secret_[i]) & 0x3fU);
    secret_.remove_prefix(more);
    if (point < 0x10000) return take_hex(point, 4);
    point -= 0x10000;
    return take_hex(0xd800 + (point >> 10), 4) && take('\\') && take('u') && take_hex(0xdc00 + (point & 0x3ff), 4);
  }

  std::string_view secret_, text_;
  bool ran_out_ = false;
};

// A mask that the secret does not hold cannot complete another copy of it.
char mask_for(std::string_view secret) {
  constexpr std::string_view masks = "*~!#^|";
  const std::size_t at = masks.find_first_not_of(secret);
  return masks[at == npos ? 0 : at];
}

}  // namespace

void Needles::add(std::string_view secret) {
  if (secret.size() < shortest_redacted) return;
  Needle needle{secret, {}, secret.size()};
  std::size_t run = 0;
  for (std::size_t i = 0; i <= secret.size(); ++i) {
    if (i < secret.size() && is_plain(secret[i])) continue;
    if (i - run > needle.anchor.size()) needle.anchor = secret.substr(run, i - run);
    run = i + 1;
    if (i == secret.size()) break;
    needle.longest += longest_escape - 1;
    needle.ambiguous |= ambiguity_of(secret[i]);
  }
  needles_.push_back(needle);
}

Needles::Match Needles::match(const Needle& needle, std::string_view text) {
  Match best;
  const char first = needle.text.front();
  if (is_plain(first) && text.front() != first) return best;
  for (unsigned escaped = 0; escaped <= needle.ambiguous; ++escaped) {
    if ((escaped & ~needle.ambiguous) != 0) continue;
    Spelling spelling(needle.text, text);
    if (spelling.read(escaped)) {
      best.length = std::max(best.length, text.size() - spelling.unread());
    } else if (spelling.ran_out()) {
      best.open = true;
    }
  }
  return best;
}

std::string_view Needles::find(const Needle& needle, std::string_view text, std::size_t from) {
  while (from + needle.text.size() <= text.size()) {
    const std::size_t anchor = find_anchor(text, needle.anchor, from);
    if (anchor == npos) break;
    for (from = std::max(from, anchor - std::min(anchor, needle.longest)); from <= anchor; ++from) {
      if (const std::size_t length = match(needle, text.substr(from)).length) return text.substr(from, length);
    }
  }
  return {};
}

bool Needles::found_in(std::string_view text) const {
  return std::ranges::any_of(needles_, [&](const Needle& needle) { return !find(needle, text, 0).empty(); });
}

bool Needles::mask(std::span<char> text) const {
  const std::string_view view(text.data(), text.size());
  bool any = false;
  for (const Needle& needle : needles_) {
    for (std::string_view hit = find(needle, view, 0); !hit.empty();) {
      const std::size_t at = hit.data() - view.data();
      std::ranges::fill(text.subspan(at, hit.size()), mask_for(needle.text));
      any = true;
      hit = find(needle, view, at + hit.size());
    }
  }
  return any;
}

std::size_t Needles::open_end(std::string_view text) const {
  std::size_t open = 0;
  for (const Needle& needle : needles_) {
    for (std::size_t size = std::min(text.size(), needle.longest); size > open; --size) {
      if (match(needle, text.substr(text.size() - size)).open) open = size;
    }
  }
  return open;
}

void Redactor::replace_buffer(std::string next) {
  wipe(buffer_);
  buffer_.swap(next);
}

std::string_view Redactor::feed(std::string_view bytes, bool ends) {
  if (held_ == 0 && !needles_.found_in(bytes)) {
    held_ = ends ? 0 : needles_.open_end(bytes);
    if (held_ > 0 || !buffer_.empty()) replace_buffer(std::string(bytes.substr(bytes.size() - held_)));
    return bytes.substr(0, bytes.size() - held_);
  }
  replace_buffer(concat(std::string_view(buffer_).substr(buffer_.size() - held_), bytes));
  found_ = needles_.mask(buffer_) || found_;
  held_ = ends ? 0 : needles_.open_end(buffer_);
  return std::string_view(buffer_).substr(0, buffer_.size() - held_);
}

}  // namespace sallyport::credentials
