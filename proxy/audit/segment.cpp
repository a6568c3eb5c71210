#include "proxy/audit/segment.hpp"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <algorithm>
#include <stdexcept>

#include "proxy/audit/layout.hpp"

namespace sallyport::audit {
namespace {

constexpr std::string_view magic = "SALLYJNL";

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL cannot compute HMAC-SHA-256");
}

}  // namespace

Sealer::Sealer(const Secret& journal_key, std::uint64_t chain)
    : Sealer(derive_key(journal_key, "chain " + chain_name(chain))) {}

Sealer::Sealer(const Secret& key) {
  static EVP_MAC* const hmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  require(hmac != nullptr);
  context_.reset(EVP_MAC_CTX_new(hmac), EVP_MAC_CTX_free);
  std::string digest = "SHA256";
  const std::array settings{OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
                            OSSL_PARAM_construct_end()};
  require(context_ && EVP_MAC_init(context_.get(), bytes_of(key.reveal()), key.reveal().size(), settings.data()) == 1);
}

Seal Sealer::seal(std::string_view bytes) {
  std::array<unsigned char, 32> mac{};
  std::size_t size = 0;
  // With no key, OpenSSL starts again from the one that it has already prepared.
  require(EVP_MAC_init(context_.get(), nullptr, 0, nullptr) == 1 &&
          EVP_MAC_update(context_.get(), bytes_of(bytes), bytes.size()) == 1 &&
          EVP_MAC_final(context_.get(), mac.data(), &size, mac.size()) == 1);
  Seal seal{};
  std::copy_n(mac.begin(), seal_bytes, seal.begin());
  return seal;
}

bool Sealer::verifies(std::string_view bytes) {
  const std::size_t covered = bytes.size() - seal_bytes;
  return std::ranges::equal(seal(bytes.substr(0, covered)), bytes.substr(covered));
}

std::string SegmentHeader::encode(Sealer& sealer) const {
  std::string bytes(magic);
  bytes.resize(32);
  store_little_endian(&bytes[8], version);
  store_little_endian(&bytes[12], number);
  store_little_endian(&bytes[16], chain);
  store_little_endian(&bytes[24], time_ms);
  bytes.append(previous.data(), seal_bytes);
  return bytes.append(sealer.seal(bytes).data(), seal_bytes);
}

std::optional<SegmentHeader> SegmentHeader::decode(std::string_view bytes) {
  if (bytes.size() < segment_header_bytes || !bytes.starts_with(magic)) return std::nullopt;
  SegmentHeader header{
      load_little_endian<std::uint32_t>(bytes.substr(8)), load_little_endian<std::uint32_t>(bytes.substr(12)),
      load_little_endian<std::uint64_t>(bytes.substr(16)), load_little_endian<std::int64_t>(bytes.substr(24))};
  bytes.copy(header.previous.data(), seal_bytes, 32);
  return header;
}

// The size is stored twice, so that a damaged one is not taken for a batch that was cut short.
void BatchHeader::encode(char* to) const {
  store_little_endian(to, size);
  store_little_endian(to + 4, ~size);
  store_little_endian(to + 8, time_ms);
}

std::optional<BatchHeader> BatchHeader::decode(std::string_view bytes) {
  const auto size = load_little_endian<std::uint32_t>(bytes);
  if (size > max_batch_bytes || ~size != load_little_endian<std::uint32_t>(bytes.substr(4))) return std::nullopt;
  return BatchHeader{size, load_little_endian<std::int64_t>(bytes.substr(8))};
}

}  // namespace sallyport::audit
