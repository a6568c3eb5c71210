// The interception CA.
#pragma once

#include <openssl/types.h>

#include <ctime>
#include <memory>
#include <string>
#include <vector>

#include "proxy/base/host.hpp"
#include "proxy/base/result.hpp"
#include "proxy/base/secret.hpp"

namespace sallyport::certs {

using Certificate = std::shared_ptr<X509>;
using Key = std::shared_ptr<EVP_PKEY>;

// Immutable, and safe to share between threads.
class CertificateAuthority {
 public:
  // The state folder's CA, made on first use.
  static Result<std::shared_ptr<const CertificateAuthority>> open(const std::string& state_dir);
  // The operator's own. `certificate_pem` may go on with the CA's issuers. One that strict clients
  // would reject is an error.
  static Result<std::shared_ptr<const CertificateAuthority>> supplied(std::string_view certificate_pem,
                                                                      const Secret& key_pem);

  // What a client must trust, as PEM.
  const std::string& pem() const { return pem_; }
  // What to send after a leaf; empty for a self-signed CA.
  const std::vector<Certificate>& chain() const { return chain_; }
  // All leaves share this key, which lives only as long as the process.
  const Key& leaf_key() const { return leaf_key_; }
  Result<Certificate> issue(const Host& host, std::time_t now) const;

  // The certificate that signs leaves.
  const Certificate& signer() const { return signer_; }

 private:
  static Result<std::shared_ptr<CertificateAuthority>> load(std::string_view certificate_pem, const Secret& key_pem);

  Certificate signer_;
  Key signer_key_;
  std::string pem_;
  std::vector<Certificate> chain_;
  Key leaf_key_;
};

}  // namespace sallyport::certs
