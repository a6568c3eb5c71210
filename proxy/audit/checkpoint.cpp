#include "proxy/audit/checkpoint.hpp"

#include <openssl/evp.h>

#include <stdexcept>

#include "proxy/audit/layout.hpp"
#include "proxy/audit/ocsf.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

constexpr std::size_t public_key_bytes = 32, signature_bytes = 64;

void require_signing(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL cannot sign with Ed25519");
}

unsigned char* writable(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

}  // namespace

std::string Position::text() const {
  return concat(std::to_string(segment), " ", std::to_string(offset));
}

std::optional<Position> Position::take(std::string_view& words) {
  const auto segment = parse_decimal(take_until(words, ' '));
  const auto offset = parse_decimal(take_until(words, ' '));
  if (!segment || !offset || *segment > UINT32_MAX) return std::nullopt;
  return Position{static_cast<std::uint32_t>(*segment), *offset};
}

std::string Checkpoint::text() const {
  return concat(closes ? "closed " : "checkpoint ", chain_name(chain), " ", std::to_string(time_ms), " ", at.text(),
                " ", std::to_string(records), " ", hex_encode({seal.data(), seal.size()}));
}

std::optional<Checkpoint> Checkpoint::parse(std::string_view text) {
  const std::string_view kind = take_until(text, ' ');
  if (kind != "closed" && kind != "checkpoint") return std::nullopt;
  const auto chain = parse_chain_name(take_until(text, ' '));
  const auto time = parse_decimal(take_until(text, ' '));
  const auto at = Position::take(text);
  const auto records = parse_decimal(take_until(text, ' '));
  if (!chain || !time || !at || !records || text.size() < 2 * seal_bytes) return std::nullopt;
  Checkpoint parsed{*chain, static_cast<std::int64_t>(*time), *at, *records, {}, kind == "closed"};
  for (std::size_t i = 0; i < seal_bytes; ++i) {
    parsed.seal.at(i) = static_cast<char>(hex_value(text[2 * i]) * 16 + hex_value(text[2 * i + 1]));
  }
  return parsed;
}

std::string Checkpoint::id() const {
  return concat(chain_name(chain), closes ? "-closed-" : "-checkpoint-", std::to_string(records));
}

Signer::Signer(const Secret& journal_key) {
  const Secret seed = derive_key(journal_key, "checkpoint");
  key_.reset(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, bytes_of(seed.reveal()), seed.reveal().size()),
             EVP_PKEY_free);
  std::string raw(public_key_bytes, '\0');
  std::size_t size = raw.size();
  require_signing(key_ && EVP_PKEY_get_raw_public_key(key_.get(), writable(raw), &size) == 1);
  public_key_ = base64_encode(raw);
}

std::string Signer::signature(const Checkpoint& checkpoint) const {
  const std::string statement = concat(statement_prefix, checkpoint.text());
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string raw(signature_bytes, '\0');
  std::size_t size = raw.size();
  require_signing(context && EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
                  EVP_DigestSign(context.get(), writable(raw), &size, bytes_of(statement), statement.size()) == 1);
  return base64_encode(raw);
}

std::string Signer::to_ocsf(const Checkpoint& checkpoint) const {
  Fields out;
  add_ocsf(out, {.kind = Kind::journal, .time_ms = checkpoint.time_ms, .method = "checkpoint"}, checkpoint.time_ms);
  out.text({"metadata", "uid"}, checkpoint.id());
  out.text({"unmapped", "checkpoint", "chain"}, chain_name(checkpoint.chain));
  out.text({"unmapped", "checkpoint", "statement"}, concat(statement_prefix, checkpoint.text()));
  out.text({"unmapped", "checkpoint", "signature"}, signature(checkpoint));
  out.text({"unmapped", "checkpoint", "public_key"}, public_key_);
  std::string line;
  out.append_to(line);
  return line;
}

}  // namespace sallyport::audit
