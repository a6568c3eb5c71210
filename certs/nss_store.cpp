#include "certs/nss_store.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "proxy/base/crypto.hpp"
#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::certs {
namespace {

constexpr std::size_t max_database_bytes = 4U << 20;
constexpr const char* database_files[] = {"cert9.db", "key4.db"};

// NSS is loaded only when a database is made, and Sallyport builds and runs without it. Its ABI is frozen.
class Nss {
 public:
  explicit operator bool() const { return library_ != nullptr; }

  bool make_database(const std::string& folder, std::string pem) const {
    if (!succeeds("NSS_InitReadWrite", ("sql:" + folder).c_str())) return false;
    struct {
      unsigned servers, mail, code;
    } trust{valid_ca | trusted_ca, 0, 0};
    void* slot = call<void*>("PK11_GetInternalKeySlot");
    void* certificate = call<void*>("CERT_DecodeCertFromPackage", pem.data(), static_cast<int>(pem.size()));
    const bool made = slot != nullptr && certificate != nullptr && succeeds("PK11_InitPin", slot, "", "") &&
                      succeeds("PK11_ImportCert", slot, certificate, 0UL, "Sallyport", 0) &&
                      succeeds("CERT_ChangeCertTrust", call<void*>("CERT_GetDefaultCertDB"), certificate, &trust);
    if (certificate != nullptr) call<void>("CERT_DestroyCertificate", certificate);
    if (slot != nullptr) call<void>("PK11_FreeSlot", slot);
    return succeeds("NSS_Shutdown") && made;
  }

 private:
  static constexpr unsigned valid_ca = 1U << 3;
  static constexpr unsigned trusted_ca = 1U << 4;

  template <class Return, class... Arguments>
  Return call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<Return (*)(Arguments...)>(dlsym(library_, name))(arguments...);
  }

  template <class... Arguments>
  bool succeeds(const char* name, Arguments... arguments) const {
    return call<int>(name, arguments...) == 0;
  }

  // It brings libnss3 with it, and stays loaded: NSS does not survive being unloaded.
  void* library_ = dlopen("libsmime3.so", RTLD_NOW | RTLD_LOCAL);
};

Status make_once(const Nss& nss, const std::string& ca_pem, const std::string& folder, const std::string& cache) {
  if (Status made = make_private_folder(cache); !made) return made;
  const auto lock = lock_file(cache + "/nss.lock");
  if (!lock) return lock.error();
  if (access(folder.c_str(), F_OK) == 0) return Done{};
  const std::string draft = folder + ".new";
  if (Status made = make_private_folder(draft); !made) return made;
  for (const char* name : database_files) unlink(concat(draft, "/", name).c_str());
  if (!nss.make_database(draft, ca_pem)) return Error{concat("NSS cannot make a database in ", printable(draft))};
  if (rename(draft.c_str(), folder.c_str()) != 0) return system_error(concat("cannot create ", printable(folder)));
  return Done{};
}

}  // namespace

Result<std::map<std::string, std::string>> nss_store(const std::string& ca_pem, const std::string& cache_folder) {
  std::map<std::string, std::string> files;
  // The name holds the version of what is stored, so another release makes its own.
  const std::string folder = concat(cache_folder, "/nss-1-", hex_encode(view_of(sha256(ca_pem))).substr(0, 32));
  if (access(folder.c_str(), F_OK) != 0) {
    const Nss nss;
    if (!nss) return files;
    if (const Status made = make_once(nss, ca_pem, folder, cache_folder); !made) return made.error();
  }
  for (const char* name : database_files) {
    auto bytes = read_file(concat(folder, "/", name), max_database_bytes);
    if (!bytes) return Error{concat(bytes.error().message, "; remove its folder to have it made again")};
    files[name] = std::move(*bytes);
  }
  return files;
}

}  // namespace sallyport::certs
