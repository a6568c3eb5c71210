#include "proxy/vault/value.hpp"

#include <cstdlib>

#include "proxy/base/file.hpp"

namespace sallyport::vault {

Result<Secret> make_secret(std::string_view bytes) {
  if (bytes.empty()) return Error{"the secret is empty"};
  if (bytes.size() > max_secret_bytes) return Error{"the secret is larger than 64 KiB"};
  if (bytes.find('\0') != std::string_view::npos) return Error{"the secret holds a NUL byte (is it UTF-16?)"};
  return Secret(bytes);
}

Result<Secret> read_secret(int fd, std::string_view name) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  auto content = read_all(fd, max_secret_bytes + byte_order_mark.size() + 2, name);
  if (!content) return content.error();
  const Secret whole = Secret::take(*content);
  std::string_view bytes = whole.reveal();
  if (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());
  if (bytes.ends_with('\n')) bytes.remove_suffix(bytes.ends_with("\r\n") ? 2 : 1);
  return make_secret(bytes);
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace sallyport::vault
