#include "certs/trust.hpp"

#include <dirent.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "certs/x509.hpp"
#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::certs {
namespace {

// Empty on a system that has no roots installed.
std::string system_bundle_file() {
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", X509_get_default_cert_file()}) {
    if (access(path, R_OK) == 0) return path;
  }
  return {};
}

bool holds_hashed_names(const char* folder) {
  DIR* listing = opendir(folder);
  if (listing == nullptr) return false;
  const dirent* entry = readdir(listing);
  while (entry != nullptr && !std::string_view(entry->d_name).ends_with(".0")) entry = readdir(listing);
  const bool found = entry != nullptr;
  closedir(listing);
  return found;
}

}  // namespace

Result<OriginRoots> OriginRoots::read(const std::vector<std::string>& extra_files) {
  OriginRoots roots;
  // Parsing the bundle takes some 50 ms. From the hashed folder OpenSSL reads one root when a chain needs it.
  if (holds_hashed_names(X509_get_default_cert_dir())) {
    roots.hashed_folder_ = X509_get_default_cert_dir();
  } else if (const std::string bundle = system_bundle_file(); !bundle.empty()) {
    if (const Status added = roots.add_file(bundle); !added) return added.error();
  }
  for (const std::string& path : extra_files) {
    if (const Status added = roots.add_file(path); !added) return added.error();
  }
  return roots;
}

Status OriginRoots::add_file(const std::string& path) {
  const auto pem = read_file(path, max_pem_bytes);
  if (!pem) return pem.error();
  const auto roots = parse_certificates(*pem);
  if (!roots) return Error{concat("cannot trust ", printable(path), ": ", roots.error().message)};
  for (const Certificate& root : *roots) {
    // This decodes its extensions, which the first thread to use it would otherwise write into it.
    X509_check_purpose(root.get(), -1, 0);
    certificates_.push_back(root);
  }
  ERR_clear_error();
  return Done{};
}

Result<TrustStore> OriginRoots::new_store() const {
  TrustStore store(X509_STORE_new(), X509_STORE_free);
  bool made = store && (hashed_folder_.empty() || X509_STORE_load_path(store.get(), hashed_folder_.c_str()) == 1);
  for (const Certificate& root : certificates_) made = made && X509_STORE_add_cert(store.get(), root.get()) == 1;
  if (!made) return openssl_error("cannot make a trust store");
  return store;
}

Result<std::string> client_bundle(const std::string& ca_pem) {
  const std::string path = system_bundle_file();
  if (path.empty()) return ca_pem;
  const auto roots = read_file(path, max_pem_bytes);
  if (!roots) return roots.error();
  return concat(*roots, roots->empty() || roots->ends_with('\n') ? "" : "\n", ca_pem);
}

std::map<std::string, std::string> trust_variables(const std::string& bundle_file, const std::string& ca_file) {
  // These two add to a client's roots. The others replace them.
  std::map<std::string, std::string> variables{{"NODE_EXTRA_CA_CERTS", ca_file}, {"DENO_CERT", ca_file}};
  for (const char* name :
       {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "npm_config_cafile",
        "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CONDA_SSL_VERIFY"}) {
    variables.emplace(name, bundle_file);
  }
  return variables;
}

}  // namespace sallyport::certs
