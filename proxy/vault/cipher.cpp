#include "proxy/vault/cipher.hpp"

#include <openssl/evp.h>

#include <stdexcept>

#include "proxy/base/crypto.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::vault {
namespace {

constexpr std::size_t salt_bytes = 32, tag_bytes = 16;

enum class Direction : std::uint8_t { decrypt, encrypt };

const unsigned char* raw(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(std::to_address(text.begin()));
}

// Each salt gives a key that encrypts once, so the nonce can be fixed.
bool run_cipher(Direction direction, const Secret& key, std::string_view salt, std::string_view context,
                std::string_view input, std::string& output, std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owner.get();
  Digest once = hmac_sha256(key.reveal(), concat("encrypt ", salt));
  const std::array<unsigned char, 12> nonce{};
  const bool encrypting = direction == Direction::encrypt;
  const bool ready = cipher != nullptr && EVP_CipherInit_ex2(cipher, EVP_aes_256_gcm(), raw(view_of(once)),
                                                             nonce.data(), encrypting ? 1 : 0, nullptr) == 1;
  OPENSSL_cleanse(once.data(), once.size());
  output.resize(input.size());
  auto* out = reinterpret_cast<unsigned char*>(output.data());
  int size = 0;
  return ready && EVP_CipherUpdate(cipher, nullptr, &size, raw(context), static_cast<int>(context.size())) == 1 &&
         (input.empty() || EVP_CipherUpdate(cipher, out, &size, raw(input), static_cast<int>(input.size())) == 1) &&
         (encrypting || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, tag_bytes, tag.data()) == 1) &&
         EVP_CipherFinal_ex(cipher, out + input.size(), &size) == 1 &&
         (!encrypting || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, tag_bytes, tag.data()) == 1);
}

}  // namespace

std::string encrypt(const Secret& key, std::string_view context, const Secret& plain) {
  const std::string salt = random_bytes(salt_bytes);
  std::string text, tag(tag_bytes, '\0');
  if (!run_cipher(Direction::encrypt, key, salt, context, plain.reveal(), text, tag)) {
    throw std::runtime_error("OpenSSL cannot encrypt with AES-256-GCM");
  }
  return concat(salt, text, tag);
}

std::optional<Secret> decrypt(const Secret& key, std::string_view context, std::string_view sealed) {
  if (sealed.size() < salt_bytes + tag_bytes) return std::nullopt;
  std::string text, tag(sealed.substr(sealed.size() - tag_bytes));
  const bool genuine = run_cipher(Direction::decrypt, key, sealed.substr(0, salt_bytes), context,
                                  sealed.substr(salt_bytes, sealed.size() - salt_bytes - tag_bytes), text, tag);
  Secret plain = Secret::take(text);
  if (!genuine) return std::nullopt;
  return plain;
}

}  // namespace sallyport::vault
