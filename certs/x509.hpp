// Reading, describing and making X.509 certificates and their keys.
#pragma once

#include "certs/authority.hpp"

namespace sallyport::certs {

constexpr std::time_t day = std::time_t{24} * 3600;
constexpr std::size_t max_pem_bytes = 16 << 20;

// "WHAT: OpenSSL's reason". It empties this thread's error queue, which TLS calls need empty.
Error openssl_error(std::string_view what);

// At least one, or an error.
Result<std::vector<Certificate>> parse_certificates(std::string_view pem);
Result<Key> parse_key(const Secret& pem);
std::string to_pem(const Certificate& certificate);
Secret to_pem(const Key& key);

struct Description {
  std::string subject;
  std::string sha256;  // In hexadecimal.
  std::time_t not_before = 0, not_after = 0;
};
Description describe(const Certificate& certificate);

Result<Key> generate_key();
Result<Certificate> make_root(const Key& key, std::time_t now);
Result<Certificate> make_leaf(const Host& host, const Key& key, const Certificate& issuer, const Key& issuer_key,
                              std::time_t now);

}  // namespace sallyport::certs
