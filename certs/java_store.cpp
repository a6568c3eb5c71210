#include "certs/java_store.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "proxy/base/text.hpp"

namespace sallyport::certs {
namespace {

constexpr std::uint32_t magic = 0xfeedfeed;
constexpr std::uint32_t format_version = 2;
constexpr std::uint32_t trusted_certificate_tag = 2;

std::string big_endian(std::uint64_t value, int bytes) {
  std::string out;
  for (int shift = (bytes - 1) * 8; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
  return out;
}

std::string short_text(std::string_view text) {
  return concat(big_endian(text.size(), 2), text);
}

// The format's integrity check: SHA-1 over the password in UTF-16, a fixed phrase and the store.
Result<std::string> sealed(const std::string& store) {
  std::string input;
  for (const char c : std::string_view("changeit")) input += big_endian(c, 2);
  input += concat("Mighty Aphrodite", store);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (EVP_Digest(input.data(), input.size(), digest.data(), &size, EVP_sha1(), nullptr) != 1) {
    return Error{"cannot make Java's trust store: SHA-1 is not available"};
  }
  return store + std::string(digest.begin(), digest.begin() + size);
}

}  // namespace

Result<std::string> java_store(std::string_view pem) {
  // The certificates are only decoded: parsing a system's roots takes OpenSSL 3.0 tens of milliseconds.
  constexpr std::string_view begin = "-----BEGIN CERTIFICATE-----";
  std::string entries;
  std::uint32_t count = 0;
  for (std::size_t at = pem.find(begin); at != std::string_view::npos; at = pem.find(begin)) {
    pem.remove_prefix(at + begin.size());
    const std::size_t end = pem.find("-----END CERTIFICATE-----");
    std::string text(pem.substr(0, end));
    std::erase_if(text, [](char c) { return c == ' ' || is_control(c); });
    const auto der = base64_decode(text);
    if (end == std::string_view::npos || !der || der->empty()) {
      return Error{concat("cannot make Java's trust store: certificate ", std::to_string(count + 1), " is damaged")};
    }
    entries += concat(big_endian(trusted_certificate_tag, 4), short_text("root-" + std::to_string(++count)),
                      big_endian(0, 8), short_text("X.509"), big_endian(der->size(), 4), *der);
  }
  if (count == 0) return Error{"cannot make Java's trust store: there is no certificate"};
  return sealed(concat(big_endian(magic, 4), big_endian(format_version, 4), big_endian(count, 4), entries));
}

}  // namespace sallyport::certs
