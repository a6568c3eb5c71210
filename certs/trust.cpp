#include "certs/trust.hpp"

#include <dirent.h>
#include <openssl/x509.h>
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

Status add_file(X509_STORE* store, const std::string& path) {
  const auto pem = read_file(path, max_pem_bytes);
  if (!pem) return pem.error();
  const auto roots = parse_certificates(*pem);
  if (!roots) return Error{concat("cannot trust ", printable(path), ": ", roots.error().message)};
  for (const Certificate& root : *roots) {
    if (X509_STORE_add_cert(store, root.get()) != 1) return openssl_error("cannot trust " + printable(path));
  }
  return Done{};
}

// Parsing the bundle takes some 50 ms. From the hashed folder OpenSSL reads one root when a chain needs it.
Status add_system_roots(X509_STORE* store) {
  const char* folder = X509_get_default_cert_dir();
  if (holds_hashed_names(folder)) {
    if (X509_STORE_load_path(store, folder) != 1) return openssl_error("cannot use the system's roots");
    return Done{};
  }
  const std::string bundle = system_bundle_file();
  return bundle.empty() ? Done{} : add_file(store, bundle);
}

}  // namespace

Result<TrustStore> origin_roots(const std::vector<std::string>& extra_files) {
  TrustStore store(X509_STORE_new(), X509_STORE_free);
  if (!store) return openssl_error("cannot make a trust store");
  if (const Status added = add_system_roots(store.get()); !added) return added.error();
  for (const std::string& path : extra_files) {
    if (const Status added = add_file(store.get(), path); !added) return added.error();
  }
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
