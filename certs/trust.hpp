// The roots that origins are verified against, and the trust that a sandbox is given.
#pragma once

#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "certs/authority.hpp"
#include "proxy/base/result.hpp"

namespace sallyport::certs {

using TrustStore = std::shared_ptr<X509_STORE>;

// The system's roots and the operator's.
class OriginRoots {
 public:
  static Result<OriginRoots> read(const std::vector<std::string>& extra_files);

  // For one thread: a store takes a lock for each chain, and changes as it reads the system's roots.
  [[nodiscard]] Result<TrustStore> new_store() const;

 private:
  Status add_file(const std::string& path);

  std::string hashed_folder_;
  std::vector<Certificate> certificates_;
};

// The system's roots followed by `ca_pem`.
Result<std::string> client_bundle(const std::string& ca_pem);

// The variables that point clients at a bundle (system roots and CA) and at the CA alone.
std::map<std::string, std::string> trust_variables(const std::string& bundle_file, const std::string& ca_file);

}  // namespace sallyport::certs
