// Authenticated encryption of the embedded vault's file.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/base/secret.hpp"

namespace sallyport::vault {

// A random salt, the AES-256-GCM ciphertext and its tag, which also covers `context`.
std::string encrypt(const Secret& key, std::string_view context, const Secret& plain);
// Nothing if the key, the context or any byte is not the same.
std::optional<Secret> decrypt(const Secret& key, std::string_view context, std::string_view sealed);

}  // namespace sallyport::vault
