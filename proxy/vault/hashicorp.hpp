// Reading HashiCorp Vault's key-value engines, versions 1 and 2.
#pragma once

#include <atomic>

#include "policy/secret_ref.hpp"
#include "proxy/vault/secrets.hpp"

namespace sallyport::vault {

// Where `vault login` leaves its token. Empty if there is no home folder.
std::string vault_token_file();

// It blocks. `token` may be empty where an agent adds the login.
Result<Secret> read_from_vault(const VaultSettings& settings, const Secret& token, const policy::SecretRef& reference,
                               const std::atomic<bool>& cancelled);

}  // namespace sallyport::vault
