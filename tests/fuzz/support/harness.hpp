// What every fuzz target uses: its registration, its checks, and ways to take an input apart.
#pragma once

#include <map>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "policy/request.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::fuzz {

using Target = void (*)(std::string_view input);

// Those that are linked into this program, by the names of their folders.
std::map<std::string, Target>& targets();

struct Registration {
  Registration(const char* name, Target target) { targets().emplace(name, target); }
};

// Both throw std::logic_error if the property does not hold.
void require(bool holds, std::source_location where = std::source_location::current());
void require_same(std::string_view a, std::string_view b, std::source_location where = std::source_location::current());
// The message must start with the name of the file, and each of its lines must be safe to print.
void require_located(std::string_view message, std::string_view file);

// `bytes` in at most 40 pieces, none empty: mostly single bytes, with a few long ones between. The cuts follow from the
// bytes, so that a finding can be replayed.
std::vector<std::string> cut(std::string_view bytes);

// An input that is written as a line, fields, an empty line and a body, each line ending in LF alone.
struct Message {
  explicit Message(std::string_view input);

  std::string_view line, body;
  std::vector<policy::Field> fields;
};

bool is_printable(std::string_view text);
bool is_ascii(std::string_view text);

}  // namespace sallyport::fuzz
