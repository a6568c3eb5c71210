#include "proxy/vault/jwt.hpp"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "proxy/base/text.hpp"
#include "proxy/vault/value.hpp"

namespace sallyport::vault {
namespace {

// For an issuer whose clock is behind or ahead. GitHub allows at most ten minutes.
constexpr std::time_t backdated_seconds = 60, life_seconds = 300;
constexpr int coordinate_bytes = 32;

using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

std::string base64url(std::string_view bytes) {
  std::string text = base64_encode(bytes);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

Key read_key(const Secret& pem) {
  const std::string_view text = pem.reveal();
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(std::to_address(text.begin()), static_cast<int>(text.size())), BIO_free);
  const auto no_pass_phrase = [](char*, int, int, void*) { return -1; };
  return {PEM_read_bio_PrivateKey(input.get(), nullptr, no_pass_phrase, nullptr), EVP_PKEY_free};
}

std::string_view algorithm_of(const Key& key) {
  if (!key) return {};
  if (EVP_PKEY_is_a(key.get(), "RSA") == 1) return "RS256";
  std::array<char, 64> curve{};
  const bool named = EVP_PKEY_get_group_name(key.get(), curve.data(), curve.size(), nullptr) == 1;
  return named && std::string_view(curve.data()) == "prime256v1" ? "ES256" : "";
}

// A JWT has the two numbers side by side, where OpenSSL gives DER.
std::string fixed_width(const unsigned char* der, std::size_t size) {
  const std::unique_ptr<ECDSA_SIG, decltype(&ECDSA_SIG_free)> parsed(
      d2i_ECDSA_SIG(nullptr, &der, static_cast<long>(size)), ECDSA_SIG_free);
  if (!parsed) return {};
  std::string both(std::size_t{2} * coordinate_bytes, '\0');
  auto* out = reinterpret_cast<unsigned char*>(both.data());
  BN_bn2binpad(ECDSA_SIG_get0_r(parsed.get()), out, coordinate_bytes);
  BN_bn2binpad(ECDSA_SIG_get0_s(parsed.get()), out + coordinate_bytes, coordinate_bytes);
  return both;
}

// Empty if it fails.
std::string sign(const Key& key, const std::string& text) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(static_cast<std::size_t>(EVP_PKEY_get_size(key.get())), '\0');
  auto* out = reinterpret_cast<unsigned char*>(signature.data());
  std::size_t size = signature.size();
  if (!context || EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), out, &size, reinterpret_cast<const unsigned char*>(text.data()), text.size()) !=
          1) {
    return {};
  }
  if (algorithm_of(key) == "ES256") return fixed_width(out, size);
  signature.resize(size);
  return signature;
}

}  // namespace

Result<Secret> sign_jwt(const Secret& key_pem, std::string_view key_id, Pairs claims) {
  const Key key = read_key(key_pem);
  const std::string_view algorithm = algorithm_of(key);
  const std::time_t now = std::time(nullptr);
  const std::string payload =
      concat("{\"iat\":", std::to_string(now - backdated_seconds), ",\"exp\":", std::to_string(now + life_seconds), ",",
             json_object(claims).reveal().substr(1));
  const Secret header = json_object({{"alg", algorithm}, {"typ", "JWT"}, {"kid", key_id}});
  const std::string text = concat(base64url(header.reveal()), ".", base64url(payload));
  std::string signature = algorithm.empty() ? "" : sign(key, text);
  ERR_clear_error();
  if (signature.empty()) return Error{"the secret is not an unencrypted PEM private key, RSA or P-256"};
  std::string encoded = base64url(Secret::take(signature).reveal());
  return join_secret({text, ".", Secret::take(encoded).reveal()});
}

}  // namespace sallyport::vault
