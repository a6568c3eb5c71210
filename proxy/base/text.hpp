// ASCII text helpers that ignore the locale, and the encodings that several folders need.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace sallyport {

constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
constexpr char to_lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c;
}
constexpr bool is_alpha(char c) {
  return to_lower(c) >= 'a' && to_lower(c) <= 'z';
}
constexpr bool is_control(char c) {
  return static_cast<unsigned char>(c) < 0x20 || c == 0x7f;
}
// -1 for what is not a hexadecimal digit.
constexpr int hex_value(char c) {
  if (is_digit(c)) return c - '0';
  return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? to_lower(c) - 'a' + 10 : -1;
}
constexpr bool iequals(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (to_lower(a[i]) != to_lower(b[i])) return false;
  }
  return true;
}
constexpr bool istarts_with(std::string_view text, std::string_view prefix) {
  return iequals(text.substr(0, prefix.size()), prefix);
}
// Without spaces and tabs at either end.
constexpr std::string_view trim(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}
// Removes and returns what precedes the first `separator`, or all of `rest`.
constexpr std::string_view take_until(std::string_view& rest, char separator) {
  const std::size_t at = rest.find(separator);
  const std::string_view first = rest.substr(0, at);
  rest.remove_prefix(at == std::string_view::npos ? rest.size() : at + 1);
  return first;
}

std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string join_text(std::initializer_list<std::string_view> parts);
template <class... Parts>
std::string concat(const Parts&... parts) {
  return join_text({std::string_view(parts)...});
}

// Decimal digits only: no sign, space or overflow.
std::optional<std::uint64_t> parse_decimal(std::string_view text);

std::string hex_encode(std::string_view bytes);
std::string base64_encode(std::string_view bytes);
// Standard alphabet; the padding is optional.
std::optional<std::string> base64_decode(std::string_view text);
// Escapes all but RFC 3986's unreserved characters.
std::string percent_encode(std::string_view bytes);
// Nothing for a broken escape.
std::optional<std::string> percent_decode(std::string_view text);

// Untrusted bytes made safe for a terminal, a log or JSON: all but printable ASCII becomes \xNN.
std::string printable(std::string_view bytes);
// One word for a POSIX shell.
std::string shell_quote(std::string_view text);

// Lets string-keyed hash maps be searched with a view.
struct TextHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
};

}  // namespace sallyport
