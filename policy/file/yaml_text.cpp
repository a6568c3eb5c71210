// yaml-cpp takes a lone CR for part of a comment and U+0004 for the end of the file, and either hides
// the rules that follow. So it is given only clean UTF-8.
#include <algorithm>

#include "policy/file/yaml.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy::yaml {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  std::size_t width = 1;
  bool big_endian = false;
};

// As in YAML 1.2, section 5.2: by the byte-order mark, or by the zeros around a first ASCII character.
Encoding detect(std::string_view bytes) {
  if (bytes.starts_with("\0\0"sv)) return {4, true};
  if (bytes.size() >= 4 && bytes.substr(2, 2) == "\0\0"sv) return {4, false};
  if (bytes.starts_with("\xfe\xff") || bytes.starts_with('\0')) return {2, true};
  if (bytes.starts_with("\xff\xfe") || (bytes.size() >= 2 && bytes[1] == '\0')) return {2, false};
  return {};
}

void append_utf8(std::string& out, std::uint32_t code) {
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr std::uint32_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  out += static_cast<char>(leads[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

[[noreturn]] void fail_after(std::string_view before, Position at, std::string_view message) {
  at.line = static_cast<std::uint32_t>(std::ranges::count(before, '\n') + 1);
  at.column = static_cast<std::uint32_t>(before.size() - before.rfind('\n'));
  at.fail(message);
}

std::string to_utf8(std::string_view bytes, Encoding encoding, const Position& file) {
  std::string out;
  const auto next_unit = [&] {
    if (bytes.size() < encoding.width) fail_after(out, file, "the file ends in the middle of a character");
    std::uint32_t unit = 0;
    for (std::size_t i = 0; i < encoding.width; ++i) {
      unit = unit << 8 | static_cast<unsigned char>(bytes[encoding.big_endian ? i : encoding.width - 1 - i]);
    }
    bytes.remove_prefix(encoding.width);
    return unit;
  };
  while (!bytes.empty()) {
    std::uint32_t code = next_unit();
    if (encoding.width == 2 && (code & 0xfc00) == 0xd800) {
      const std::uint32_t low = next_unit();
      if ((low & 0xfc00) == 0xdc00) code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    }
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
      fail_after(out, file, "this is not text in UTF-8, UTF-16 or UTF-32");
    }
    append_utf8(out, code);
  }
  return out;
}

}  // namespace

std::string decode_text(std::string_view bytes, const Position& file) {
  std::string converted;
  if (const Encoding encoding = detect(bytes); encoding.width > 1) {
    converted = to_utf8(bytes, encoding, file);
    bytes = converted;
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  std::string text;
  text.reserve(bytes.size() + 2);
  char previous = 0;
  for (const char c : bytes) {
    if (is_control(c) && c != '\t' && c != '\n' && c != '\r') {
      fail_after(text, file, concat("control character ", printable({&c, 1}), "; is this a text file?"));
    }
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

}  // namespace sallyport::policy::yaml
