#include "certs/x509.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <new>

#include "proxy/base/crypto.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::certs {
namespace {

// A sandbox's clock may be behind ours.
constexpr std::time_t backdating = 2 * day;
constexpr std::time_t root_lifetime = 3650 * day;
constexpr std::time_t leaf_lifetime = 7 * day;
constexpr std::size_t max_common_name = 64;

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

Bio own(BIO* bio) {
  if (bio == nullptr) throw std::bad_alloc();
  return {bio, BIO_free};
}

Bio reading(std::string_view text) {
  return own(BIO_new_mem_buf(text.empty() ? "" : std::to_address(text.begin()), static_cast<int>(text.size())));
}

std::string_view content_of(const Bio& bio) {
  char* data = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

const unsigned char* bytes_of(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.c_str());
}

// Without it OpenSSL asks the terminal for a pass phrase.
int no_pass_phrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) {
  return -1;
}

std::time_t seconds_of(const ASN1_TIME* time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(time, &parts) == 1 ? timegm(&parts) : 0;
}

bool add_name(X509* certificate, int nid, const std::string& value) {
  return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_UTF8, bytes_of(value), -1, -1,
                                    0) == 1;
}

// "keyid:always" copies the issuer's own identifier, whichever hash made it.
bool add_extensions(X509* certificate, X509* issuer, std::initializer_list<std::pair<int, const char*>> extensions) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [nid, value] : extensions) {
    X509_EXTENSION* extension = X509V3_EXT_nconf_nid(nullptr, &context, nid, value);
    const bool added = extension != nullptr && X509_add_ext(certificate, extension, -1) == 1;
    X509_EXTENSION_free(extension);
    if (!added) return false;
  }
  return true;
}

// Built as a structure, since OpenSSL's text form gives commas and colons a meaning.
bool add_alternative_name(X509* certificate, const Host& host) {
  const std::unique_ptr<GENERAL_NAMES, decltype(&GENERAL_NAMES_free)> names(GENERAL_NAMES_new(), GENERAL_NAMES_free);
  GENERAL_NAME* name =
      a2i_GENERAL_NAME(nullptr, nullptr, nullptr, host.address() ? GEN_IPADD : GEN_DNS, host.text().c_str(), 0);
  if (name == nullptr || sk_GENERAL_NAME_push(names.get(), name) <= 0) {
    GENERAL_NAME_free(name);
    return false;
  }
  return X509_add1_ext_i2d(certificate, NID_subject_alt_name, names.get(), 0, X509V3_ADD_DEFAULT) == 1;
}

bool begin(X509* certificate, const Key& key, std::time_t now, std::time_t lifetime) {
  std::string serial = random_bytes(16);
  serial[0] = static_cast<char>((serial[0] & 0x3f) | 0x40);  // Positive, with no leading zero.
  return certificate != nullptr && X509_set_version(certificate, X509_VERSION_3) == 1 &&
         ASN1_STRING_set(X509_get_serialNumber(certificate), serial.data(), static_cast<int>(serial.size())) == 1 &&
         ASN1_TIME_set(X509_getm_notBefore(certificate), now - backdating) != nullptr &&
         ASN1_TIME_set(X509_getm_notAfter(certificate), now + lifetime) != nullptr &&
         X509_set_pubkey(certificate, key.get()) == 1 && add_name(certificate, NID_organizationName, "Sallyport");
}

bool sign(X509* certificate, X509* issuer, const Key& key) {
  return X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
         X509_sign(certificate, key.get(), EVP_sha256()) > 0;
}

}  // namespace

Error openssl_error(std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return Error{reason == nullptr ? std::string(what) : concat(what, ": ", reason)};
}

Result<std::vector<Certificate>> parse_certificates(std::string_view pem) {
  const Bio input = reading(pem);
  std::vector<Certificate> certificates;
  ERR_clear_error();
  while (X509* next = PEM_read_bio_X509_AUX(input.get(), nullptr, no_pass_phrase, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) return openssl_error("a certificate is damaged");
  ERR_clear_error();
  if (certificates.empty()) return Error{"there is no PEM certificate in it"};
  return certificates;
}

Result<Key> parse_key(const Secret& pem) {
  Key key(PEM_read_bio_PrivateKey(reading(pem.reveal()).get(), nullptr, no_pass_phrase, nullptr), EVP_PKEY_free);
  ERR_clear_error();
  if (!key) return Error{"the key is not an unencrypted PEM private key"};
  return key;
}

std::string to_pem(const Certificate& certificate) {
  const Bio output = own(BIO_new(BIO_s_mem()));
  if (PEM_write_bio_X509(output.get(), certificate.get()) != 1) throw std::bad_alloc();
  return std::string(content_of(output));
}

Secret to_pem(const Key& key) {
  const Bio output = own(BIO_new(BIO_s_secmem()));
  if (PEM_write_bio_PrivateKey(output.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1) {
    throw std::bad_alloc();
  }
  return Secret(content_of(output));
}

Description describe(const Certificate& certificate) {
  const Bio subject = own(BIO_new(BIO_s_mem()));
  X509_NAME_print_ex(subject.get(), X509_get_subject_name(certificate.get()), 0, XN_FLAG_RFC2253);
  Digest digest{};
  X509_digest(certificate.get(), EVP_sha256(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return {std::string(content_of(subject)), hex_encode(view_of(digest)),
          seconds_of(X509_get0_notBefore(certificate.get())), seconds_of(X509_get0_notAfter(certificate.get()))};
}

Result<Key> generate_key() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  if (!key) return openssl_error("cannot make a key");
  return key;
}

Result<Certificate> make_root(const Key& key, std::time_t now) {
  Certificate owner(X509_new(), X509_free);
  X509* root = owner.get();
  // The random part tells two installations' CAs apart in one trust store.
  const bool made = begin(root, key, now, root_lifetime) &&
                    add_name(root, NID_commonName, "Sallyport CA " + hex_encode(random_bytes(4))) &&
                    add_extensions(root, root,
                                   {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                    {NID_key_usage, "critical,keyCertSign,cRLSign"},
                                    {NID_subject_key_identifier, "hash"}}) &&
                    sign(root, root, key);
  if (!made) return openssl_error("cannot make the CA certificate");
  return owner;
}

Result<Certificate> make_leaf(const Host& host, const Key& key, const Certificate& issuer, const Key& issuer_key,
                              std::time_t now) {
  Certificate owner(X509_new(), X509_free);
  X509* leaf = owner.get();
  const bool made = begin(leaf, key, now, leaf_lifetime) &&
                    (host.text().size() > max_common_name || add_name(leaf, NID_commonName, host.text())) &&
                    add_alternative_name(leaf, host) &&
                    add_extensions(leaf, issuer.get(),
                                   {{NID_basic_constraints, "critical,CA:FALSE"},
                                    {NID_key_usage, "critical,digitalSignature"},
                                    {NID_ext_key_usage, "serverAuth"},
                                    {NID_subject_key_identifier, "hash"},
                                    {NID_authority_key_identifier, "keyid:always"}}) &&
                    sign(leaf, issuer.get(), issuer_key);
  if (!made) return openssl_error("cannot make a certificate for " + host.text());
  return owner;
}

}  // namespace sallyport::certs
