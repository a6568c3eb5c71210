#include "certs/authority.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "certs/stored_authority.hpp"
#include "certs/x509.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::certs {
namespace {

// 112 bits: RSA of 2048 bits, or a curve of 224.
constexpr int min_security_level = 2;

// The trial leaf's name is arbitrary, so it says nothing about a CA that is limited to certain names.
int ignore_name_constraints(int ok, X509_STORE_CTX* context) {
  const int error = X509_STORE_CTX_get_error(context);
  return ok != 0 || error == X509_V_ERR_PERMITTED_VIOLATION || error == X509_V_ERR_EXCLUDED_VIOLATION ? 1 : 0;
}

// Verifies a leaf as a strict client does.
Status try_out(const CertificateAuthority& authority) {
  if (X509_get0_subject_key_id(authority.signer().get()) == nullptr) {
    return Error{"strict clients would reject it: it has no subject key identifier"};
  }
  const auto leaf = authority.issue(*Host::parse("trial.invalid"), std::time(nullptr));
  if (!leaf) return leaf.error();
  const auto roots = parse_certificates(authority.pem());
  if (!roots) return roots.error();
  const std::shared_ptr<X509_STORE> store(X509_STORE_new(), X509_STORE_free);
  const std::shared_ptr<STACK_OF(X509)> sent(sk_X509_new_null(), [](STACK_OF(X509) * list) { sk_X509_free(list); });
  const std::shared_ptr<X509_STORE_CTX> context(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  for (const Certificate& issuer : authority.chain()) sk_X509_push(sent.get(), issuer.get());
  if (!store || !context || X509_STORE_add_cert(store.get(), roots->front().get()) != 1 ||
      X509_STORE_CTX_init(context.get(), store.get(), leaf->get(), sent.get()) != 1) {
    return openssl_error("cannot verify it");
  }
  X509_STORE_CTX_set_flags(context.get(), X509_V_FLAG_X509_STRICT);
  X509_STORE_CTX_set_purpose(context.get(), X509_PURPOSE_SSL_SERVER);
  X509_STORE_CTX_set_verify_cb(context.get(), ignore_name_constraints);
  X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(context.get()), min_security_level);
  const bool verified = X509_verify_cert(context.get()) == 1;
  ERR_clear_error();
  if (verified) return Done{};
  return Error{concat("strict clients would reject it: ",
                      X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get())))};
}

}  // namespace

Result<std::shared_ptr<CertificateAuthority>> CertificateAuthority::load(std::string_view certificate_pem,
                                                                         const Secret& key_pem) {
  auto certificates = parse_certificates(certificate_pem);
  if (!certificates) return certificates.error();
  const auto key = parse_key(key_pem);
  if (!key) return key.error();
  const Certificate signer = certificates->front();
  if (X509_check_private_key(signer.get(), key->get()) != 1) {
    ERR_clear_error();
    return Error{"the key does not belong to the first certificate"};
  }
  if (EVP_PKEY_is_a(key->get(), "EC") != 1 && EVP_PKEY_is_a(key->get(), "RSA") != 1) {
    return Error{"browsers accept only an RSA or ECDSA key"};
  }
  if (X509_cmp_current_time(X509_get0_notAfter(signer.get())) <= 0) return Error{"it has expired"};
  if (X509_self_signed(certificates->back().get(), 0) != 1) {
    return Error{"its issuers must follow it in the file, up to and including the root"};
  }
  const auto leaf_key = generate_key();
  if (!leaf_key) return leaf_key.error();

  auto authority = std::make_shared<CertificateAuthority>();
  authority->signer_ = signer;
  authority->signer_key_ = *key;
  authority->leaf_key_ = *leaf_key;
  authority->pem_ = to_pem(certificates->back());
  certificates->pop_back();
  authority->chain_ = *std::move(certificates);
  return authority;
}

Result<std::shared_ptr<const CertificateAuthority>> CertificateAuthority::open(const std::string& state_dir) {
  const auto stored = open_stored_authority(state_dir);
  if (!stored) return stored.error();
  const auto authority = load(stored->certificate_pem, stored->key_pem);
  if (!authority) {
    return Error{concat("cannot use the CA in ", printable(stored->folder), ": ", authority.error().message,
                        "; restore the folder, or move it away to get a new CA")};
  }
  (*authority)->pem_ += stored->also_trusted_pem;
  return *authority;
}

Result<std::shared_ptr<const CertificateAuthority>> CertificateAuthority::supplied(std::string_view certificate_pem,
                                                                                   const Secret& key_pem) {
  const auto authority = load(certificate_pem, key_pem);
  if (!authority) return authority.error();
  if (const Status accepted = try_out(**authority); !accepted) return accepted.error();
  return *authority;
}

Result<Certificate> CertificateAuthority::issue(const Host& host, std::time_t now) const {
  if (host.empty()) return Error{"a certificate needs a host"};
  if (X509_cmp_time(X509_get0_notAfter(signer_.get()), &now) <= 0) return Error{"the CA has expired"};
  return make_leaf(host, leaf_key_, signer_, signer_key_, now);
}

}  // namespace sallyport::certs
