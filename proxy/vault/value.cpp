#include "proxy/vault/value.hpp"

#include <cstdlib>

#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::vault {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

}  // namespace

Result<Secret> make_secret(std::string_view bytes) {
  if (bytes.empty()) return Error{"the secret is empty"};
  if (bytes.size() > max_secret_bytes) return Error{"the secret is larger than 64 KiB"};
  if (bytes.find('\0') != std::string_view::npos) return Error{"the secret holds a NUL byte (is it UTF-16?)"};
  return Secret(bytes);
}

Result<Secret> make_saved_secret(std::string_view bytes) {
  if (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());
  if (bytes.ends_with('\n')) bytes.remove_suffix(bytes.ends_with("\r\n") ? 2 : 1);
  return make_secret(bytes);
}

Result<Secret> read_secret(int fd, std::string_view name) {
  auto content = read_all(fd, max_secret_bytes + byte_order_mark.size() + 2, name);
  if (!content) return content.error();
  return make_saved_secret(Secret::take(*content).reveal());
}

Secret join_secret(std::initializer_list<std::string_view> parts) {
  std::string joined = join_text(parts);
  return Secret::take(joined);
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace sallyport::vault
