#include "tests/fuzz/support/harness.hpp"

#include <algorithm>
#include <stdexcept>

namespace sallyport::fuzz {
namespace {

[[noreturn]] void fail(const std::source_location& where, std::string_view detail) {
  throw std::logic_error(
      concat(where.file_name(), ":", std::to_string(where.line()), ": a property is broken", detail));
}

}  // namespace

std::map<std::string, Target>& targets() {
  static std::map<std::string, Target> all;
  return all;
}

void require(bool holds, std::source_location where) {
  if (!holds) fail(where, "");
}

void require_same(std::string_view a, std::string_view b, std::source_location where) {
  if (a != b) fail(where, concat(":\n  ", printable(a), "\nis not\n  ", printable(b)));
}

void require_located(std::string_view message, std::string_view file) {
  require_same(message.substr(0, file.size()), file);
  while (!message.empty()) {
    const std::string_view line = take_until(message, '\n');
    if (!is_printable(line)) require_same(line, printable(line));
  }
}

std::vector<std::string> cut(std::string_view bytes) {
  constexpr std::size_t most_pieces = 40;
  std::uint32_t state = 0;
  for (const char c : bytes) state = static_cast<std::uint32_t>(state * 31ULL + static_cast<unsigned char>(c));
  const auto random = [&state] {
    state = static_cast<std::uint32_t>(state * 1664525ULL + 1013904223ULL);
    return std::size_t{state >> 12};
  };
  const std::size_t longest = bytes.size() / 3 + 1;
  std::vector<std::string> pieces;
  while (!bytes.empty()) {
    const std::size_t size = random() % 6 == 0 ? 1 + random() % longest : 1;
    pieces.emplace_back(pieces.size() + 1 == most_pieces ? bytes : bytes.substr(0, size));
    bytes.remove_prefix(pieces.back().size());
  }
  return pieces;
}

Message::Message(std::string_view input) : line(take_until(input, '\n')) {
  for (std::string_view field; !(field = take_until(input, '\n')).empty();) {
    const std::string_view name = take_until(field, ':');
    fields.push_back({name, trim(field)});
  }
  body = input;
}

bool is_printable(std::string_view text) {
  return is_ascii(text) && std::ranges::none_of(text, is_control);
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; });
}

}  // namespace sallyport::fuzz
