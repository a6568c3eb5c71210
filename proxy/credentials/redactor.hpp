// Finds secrets in text, in each spelling that an origin may reflect, and masks them without changing the length.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/base/secret.hpp"

namespace sallyport::credentials {

// Shorter text turns up by chance in large downloads, which masking would corrupt.
constexpr std::size_t shortest_redacted = 8;

// The secrets of one exchange. Each character but a letter or digit may be as written, URL-escaped or JSON-escaped.
class Needles {
 public:
  // `secret` must outlive this.
  void add(std::string_view secret);
  bool empty() const { return needles_.empty(); }

  bool found_in(std::string_view text) const;
  // Masks every secret, and says whether there was one.
  bool mask(std::span<char> text) const;
  // The length of the longest end of `text` that could start a secret.
  std::size_t open_end(std::string_view text) const;

 private:
  struct Needle {
    std::string_view text;
    std::string_view anchor;  // Its longest run of letters and digits, which every spelling holds.
    std::size_t longest = 0;  // Of its spellings.
    unsigned ambiguous = 0;   // Which of `%` and `\` it holds.
  };
  struct Match {
    std::size_t length = 0;  // 0 for none.
    bool open = false;       // The text ends inside what could be a match.
  };

  static Match match(const Needle& needle, std::string_view text);
  // The first match at or after `from`; empty if there is none.
  static std::string_view find(const Needle& needle, std::string_view text, std::size_t from);

  std::vector<Needle> needles_;
};

// Masks a stream, however it is cut into pieces.
class Redactor {
 public:
  explicit Redactor(const Needles& needles) : needles_(needles) {}
  Redactor(const Redactor&) = delete;
  Redactor& operator=(const Redactor&) = delete;
  ~Redactor() { wipe(buffer_); }

  // What may go on now: all so far but an end that could start a secret, or with `ends`, all.
  // It lasts until the next call, and no longer than `bytes`.
  std::string_view feed(std::string_view bytes, bool ends);
  std::size_t held() const { return held_; }
  bool found() const { return found_; }

 private:
  void replace_buffer(std::string next);

  const Needles& needles_;
  std::string buffer_;  // It ends with the held bytes.
  std::size_t held_ = 0;
  bool found_ = false;
};

}  // namespace sallyport::credentials
