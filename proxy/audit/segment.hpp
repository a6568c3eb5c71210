// The framing of a segment: a header, then batches. Each ends in a seal that also covers the seal before it.
#pragma once

#include <openssl/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "proxy/base/secret.hpp"

namespace sallyport::audit {

constexpr std::uint32_t segment_version = 1;
constexpr std::size_t seal_bytes = 16;
constexpr std::size_t segment_header_bytes = 64;
constexpr std::size_t batch_header_bytes = 16;
constexpr std::size_t max_batch_bytes = 64 << 20;

template <class Number>
void store_little_endian(char* to, Number value) {
  for (std::size_t i = 0; i < sizeof value; ++i) to[i] = static_cast<char>(value >> (8 * i));
}

template <class Number>
Number load_little_endian(std::string_view from) {
  Number value = 0;
  for (std::size_t i = 0; i < sizeof value; ++i) {
    value |= static_cast<Number>(Number{static_cast<unsigned char>(from[i])} << (8 * i));
  }
  return value;
}

inline const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(std::to_address(text.begin()));
}

using Seal = std::array<char, seal_bytes>;

// HMAC-SHA-256 under one key, cut to 128 bits. For one thread.
class Sealer {
 public:
  explicit Sealer(const Secret& key);
  Sealer(const Secret& journal_key, std::uint64_t chain);
  Seal seal(std::string_view bytes);
  // Whether `bytes` end in the seal of what precedes it.
  bool verifies(std::string_view bytes);

 private:
  std::shared_ptr<EVP_MAC_CTX> context_;
};

struct SegmentHeader {
  std::uint32_t version = segment_version;
  std::uint32_t number = 0;
  std::uint64_t chain = 0;
  std::int64_t time_ms = 0;
  Seal previous{};  // The last seal of the segment before; zeros in the first.

  std::string encode(Sealer& sealer) const;
  static std::optional<SegmentHeader> decode(std::string_view bytes);
};

struct BatchHeader {
  std::uint32_t size = 0;  // Of its records.
  std::int64_t time_ms = 0;

  void encode(char* to) const;
  static std::optional<BatchHeader> decode(std::string_view bytes);
};

}  // namespace sallyport::audit
