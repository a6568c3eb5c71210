// The CA's files in a state folder.
#pragma once

#include <cstdint>
#include <optional>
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
// Text that changes with each phase of a rotation.
Result<std::string> read_manifest(const std::string& state_dir);

enum class Phase : std::uint8_t {
  trust,  // A new generation is made, and clients are to trust both.
  sign,   // It signs, and the old one is removed.
};

// Carries out `wanted`, or the phase that is next, and says which that was. `trust` may be repeated.
Result<Phase> rotate_stored_authority(const std::string& state_dir, std::optional<Phase> wanted);

}  // namespace sallyport::certs
