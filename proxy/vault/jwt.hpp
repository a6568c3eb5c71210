// Signed JSON Web Tokens, with which the gateway proves itself to an issuer.
#pragma once

#include "proxy/vault/json_document.hpp"

namespace sallyport::vault {

// RS256 for an RSA key, and ES256 for a P-256 one. It adds `iat` and `exp`, and leaves out claims that are empty.
Result<Secret> sign_jwt(const Secret& key_pem, std::string_view key_id, Pairs claims);

}  // namespace sallyport::vault
