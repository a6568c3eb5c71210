// The roots that origins are verified against, and the trust that a sandbox is given.
#pragma once

#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "proxy/base/result.hpp"

namespace sallyport::certs {

using TrustStore = std::shared_ptr<X509_STORE>;

// The system's roots, read only as they are needed, and those in `extra_files`.
Result<TrustStore> origin_roots(const std::vector<std::string>& extra_files);

// The system's roots followed by `ca_pem`.
Result<std::string> client_bundle(const std::string& ca_pem);

// The variables that point clients at a bundle (system roots and CA) and at the CA alone.
std::map<std::string, std::string> trust_variables(const std::string& bundle_file, const std::string& ca_file);

}  // namespace sallyport::certs
