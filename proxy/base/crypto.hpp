// Random bytes and hashes.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace sallyport {

using Digest = std::array<char, 32>;

inline std::string_view view_of(const Digest& digest) {
  return {digest.data(), digest.size()};
}

// These three throw std::runtime_error if OpenSSL fails: nothing can go on safely then.
std::string random_bytes(std::size_t count);
Digest sha256(std::string_view bytes);
Digest hmac_sha256(std::string_view key, std::string_view bytes);

}  // namespace sallyport
