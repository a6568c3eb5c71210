// The CA's files in a state folder.
#pragma once

#include <string>

#include "proxy/base/result.hpp"
#include "proxy/base/secret.hpp"

namespace sallyport::certs {

struct StoredAuthority {
  std::string folder;
  std::string certificate_pem;
  Secret key_pem;
  std::string also_trusted_pem;  // Other generations that clients must trust.
};

// Makes the CA on first use. Processes that start together all get the same one.
Result<StoredAuthority> open_stored_authority(const std::string& state_dir);

}  // namespace sallyport::certs
