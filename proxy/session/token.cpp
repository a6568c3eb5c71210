#include "proxy/session/token.hpp"

#include <algorithm>

#include "proxy/base/crypto.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::session {
namespace {

constexpr std::string_view mark = "spt";
constexpr std::size_t random_digits = 37;
constexpr std::size_t body_size = mark.size() + random_digits;

bool starts_with_body(std::string_view text) {
  return text.size() >= body_size && text.starts_with(mark) &&
         std::ranges::all_of(text.substr(mark.size(), random_digits), [](char c) { return hex_value(c) >= 0; });
}

}  // namespace

std::string new_token(std::string_view prefix) {
  return concat(prefix, mark, hex_encode(random_bytes(random_digits / 2 + 1)).substr(0, random_digits));
}

bool has_token_shape(std::string_view text) {
  return text.size() >= body_size && starts_with_body(text.substr(text.size() - body_size));
}

std::string_view without_tokens(std::string_view text, std::string& storage) {
  for (std::size_t at = 0; text.size() >= body_size && (at = text.find(mark, at)) != std::string_view::npos; ++at) {
    if (!starts_with_body(text.substr(at))) continue;
    storage = concat(text.substr(0, at), "{token}", text.substr(at + body_size));
    text = storage;
  }
  return text;
}

}  // namespace sallyport::session
