// What counts as a secret's value, whichever source it comes from.
#pragma once

#include <string>
#include <string_view>

#include "proxy/base/result.hpp"
#include "proxy/base/secret.hpp"

namespace sallyport::vault {

constexpr std::size_t max_secret_bytes = 64 << 10;

// An error if it is empty, too large or holds a NUL.
Result<Secret> make_secret(std::string_view bytes);
// The same, less a UTF-8 byte-order mark and one final LF or CRLF, which editors and `echo` add.
Result<Secret> make_saved_secret(std::string_view bytes);
Result<Secret> read_secret(int fd, std::string_view name);

// It leaves no other copy in memory.
Secret join_secret(std::initializer_list<std::string_view> parts);

// Empty if it is not set.
std::string_view variable(const char* name);

}  // namespace sallyport::vault
