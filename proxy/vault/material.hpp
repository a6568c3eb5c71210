// What a credential is spent with.
#pragma once

#include "proxy/base/secret.hpp"

namespace sallyport::vault {

// Parts that name the same secret of Vault, or the same command, come from one reading of it.
struct Material {
  Secret secret;                 // The static secret, the minted token, or the secret access key.
  Secret key_id, session_token;  // For `aws`. The latter may be empty.
};

}  // namespace sallyport::vault
