// The CA and its leaves, judged by the openssl command.
#include <openssl/x509.h>

#include <future>

#include "certs/leaf_cache.hpp"
#include "certs/trust.hpp"
#include "certs/x509.hpp"
#include "proxy/base/text.hpp"
#include "tests/vault/scratch.hpp"

namespace sallyport::certs {
namespace {

using testing::HasSubstr;

const char* const ca_extensions = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign ";
const char* const curve = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 ";

class Authorities : public Scratch {
 protected:
  bool openssl(const std::string& arguments) {
    return std::system(concat("cd ", shell_quote(folder), " && openssl ", arguments, " >log 2>&1").c_str()) == 0;
  }
  bool verifies(const CertificateAuthority& authority, const Certificate& leaf, const std::string& checks) {
    std::string sent = to_pem(leaf);
    for (const Certificate& issuer : authority.chain()) sent += to_pem(issuer);
    put(folder + "/trusted.pem", authority.pem());
    put(folder + "/sent.pem", sent);
    return openssl("verify -x509_strict -purpose sslserver -CAfile trusted.pem -untrusted sent.pem " + checks +
                   " sent.pem");
  }
  void make(const std::string& name, const std::string& options) {
    ASSERT_TRUE(openssl(concat("req -x509 -config /dev/null -noenc -subj /CN=", name, " -keyout ", name, ".key -out ",
                               name, ".pem ", options)))
        << content_of(folder + "/log");
  }
  auto supply(const std::string& name, const std::string& more_pem = "") {
    return CertificateAuthority::supplied(content_of(concat(folder, "/", name, ".pem")) + more_pem,
                                          Secret(content_of(concat(folder, "/", name, ".key"))));
  }

  const std::time_t now = std::time(nullptr);
  const Host host = must(Host::parse("api.example.com"));
};

TEST_F(Authorities, EveryValidHostGetsALeafThatVerifiesStrictly) {
  const auto authority = must(CertificateAuthority::open(state));
  const std::string label(63, 'a');
  for (const std::string& text : std::vector<std::string>{
           "api.example.com", "localhost", "_service.under_score.example", "bücher.example", "1password.com",
           label + ".b", concat(label, ".", label, ".", label, ".", label.substr(2)), "192.0.2.1", "2001:db8::1"}) {
    const Host each = must(Host::parse(text));
    const Certificate leaf = must(authority->issue(each, now));
    EXPECT_TRUE(verifies(*authority, leaf, (each.address() ? "-verify_ip " : "-verify_hostname ") + each.text()))
        << text << content_of(folder + "/log");
    EXPECT_FALSE(verifies(*authority, leaf, "-verify_hostname other.example"));
    EXPECT_EQ(X509_check_private_key(leaf.get(), authority->leaf_key().get()), 1);
  }
}

TEST_F(Authorities, ALeafToleratesASkewedClock) {
  const auto authority = must(CertificateAuthority::open(state));
  const Certificate leaf = must(authority->issue(host, now));
  EXPECT_TRUE(verifies(*authority, leaf, "-attime " + std::to_string(now - day)));
  EXPECT_TRUE(verifies(*authority, leaf, "-attime " + std::to_string(now + 5 * day)));
  EXPECT_FALSE(verifies(*authority, leaf, "-attime " + std::to_string(now + 8 * day)));
  EXPECT_THAT(error_of(authority->issue(host, now + 4000 * day)), HasSubstr("expired"));
}

TEST_F(Authorities, AllWhoStartTogetherGetOneCa) {
  std::vector<std::future<std::string>> opened(6);
  for (auto& each : opened) {
    each = std::async(std::launch::async, [this] { return must(CertificateAuthority::open(state))->pem(); });
  }
  for (auto& each : opened) {
    const std::string pem = each.get();
    EXPECT_EQ(pem, content_of(state + "/ca/1.pem"));
  }
  EXPECT_EQ(mode_of(state + "/ca/1.key"), 0600);
  EXPECT_EQ(mode_of(state), 0700);
}

TEST_F(Authorities, AStoredCaIsNeverReplaced) {
  const std::string pem = must(CertificateAuthority::open(state))->pem();
  std::filesystem::remove(state + "/ca/manifest");
  EXPECT_EQ(must(CertificateAuthority::open(state))->pem(), pem);
  put(state + "/ca/1.key", "damaged");
  EXPECT_THAT(error_of(CertificateAuthority::open(state)), HasSubstr("not an unencrypted PEM private key"));
  put(state + "/ca/manifest", "sallyport-ca 2\n");
  EXPECT_THAT(error_of(CertificateAuthority::open(state)), HasSubstr("newer release"));
  EXPECT_EQ(content_of(state + "/ca/1.pem"), pem);
}

TEST_F(Authorities, ClientsTrustEveryGenerationInTheManifest) {
  const std::string first = must(CertificateAuthority::open(state))->pem();
  const std::string second = must(CertificateAuthority::open(folder + "/other"))->pem();
  put(state + "/ca/2.pem", second);
  put(state + "/ca/manifest", "sallyport-ca 1\nsign 1\ntrust 2\n");
  EXPECT_EQ(must(CertificateAuthority::open(state))->pem(), first + second);
}

TEST_F(Authorities, ASuppliedIntermediateIsSentAndItsRootIsTrusted) {
  make("root", concat(curve, ca_extensions, "-addext subjectKeyIdentifier=hash"));
  // The identifier is not the key's SHA-1, as in CAs that Go makes.
  make("middle", concat("-newkey rsa:2048 -CA root.pem -CAkey root.key ", ca_extensions,
                        "-addext subjectKeyIdentifier=0102030405 -addext authorityKeyIdentifier=keyid ",
                        "-addext 'nameConstraints=critical,permitted;DNS:example.com'"));
  EXPECT_THAT(error_of(supply("middle")), HasSubstr("including the root"));
  const std::string root = content_of(folder + "/root.pem");
  const auto authority = must(supply("middle", root));
  EXPECT_EQ(authority->pem(), root);
  EXPECT_EQ(authority->chain().size(), 1);
  EXPECT_TRUE(verifies(*authority, must(authority->issue(host, now)), "-verify_hostname api.example.com"));
}

TEST_F(Authorities, ASuppliedCaThatClientsWouldRejectIsRefused) {
  const std::string id = " -addext subjectKeyIdentifier=hash";
  for (const auto& [options, complaint] : std::vector<std::pair<std::string, std::string>>{
           {concat(curve, ca_extensions, id), "no error"},
           {concat(curve, "-addext basicConstraints=critical,CA:TRUE", id), "key usage"},
           {concat(curve, "-addext basicConstraints=CA:TRUE -addext keyUsage=keyCertSign", id), "critical"},
           {concat(curve, "-addext basicConstraints=critical,CA:FALSE", id), "strict clients"},
           {concat(curve, ca_extensions, "-addext subjectKeyIdentifier=none"), "subject key identifier"},
           {concat("-newkey rsa:1024 ", ca_extensions, id), "too weak"},
           {concat("-newkey ed25519 ", ca_extensions, id), "RSA or ECDSA"}}) {
    make("ca", options);
    EXPECT_THAT(error_of(supply("ca")), HasSubstr(complaint)) << options;
  }
  put(folder + "/ca.key", to_pem(must(generate_key())).reveal());
  EXPECT_THAT(error_of(supply("ca")), HasSubstr("does not belong"));
  ASSERT_TRUE(openssl("genpkey -algorithm ed25519 -aes256 -pass pass:word -out ca.key"));
  EXPECT_THAT(error_of(supply("ca")), HasSubstr("unencrypted"));
}

TEST_F(Authorities, TheCacheRenewsAndDropsTheLeastRecentlyUsed) {
  LeafCache cache(must(CertificateAuthority::open(state)), 2);
  const auto get = [&](const char* name, std::time_t at) { return must(cache.get(must(Host::parse(name)), at)); };
  const Certificate a = get("a.test", now), b = get("b.test", now);
  EXPECT_EQ(to_pem(get("a.test", now + 3600)), to_pem(a));
  get("c.test", now);
  EXPECT_EQ(to_pem(get("a.test", now)), to_pem(a));
  EXPECT_NE(to_pem(get("b.test", now)), to_pem(b));
  EXPECT_GT(describe(get("a.test", now + 6 * day)).not_after, describe(a).not_after);
  EXPECT_LT(describe(get("a.test", now - 9 * day)).not_before, now - 9 * day);
}

bool trusts(const TrustStore& store, const Certificate& certificate) {
  const std::shared_ptr<X509_STORE_CTX> context(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_CTX_init(context.get(), store.get(), certificate.get(), nullptr);
  X509_STORE_CTX_set_flags(context.get(), X509_V_FLAG_NO_CHECK_TIME);
  return X509_verify_cert(context.get()) == 1;
}

TEST_F(Authorities, OriginsAreVerifiedByTheSystemsRootsAndTheOperators) {
  const auto authority = must(CertificateAuthority::open(state));
  const Certificate leaf = must(authority->issue(host, now));
  const auto bundle = must(parse_certificates(must(client_bundle(authority->pem()))));
  ASSERT_GT(bundle.size(), 1) << "the package ca-certificates is needed";
  EXPECT_EQ(to_pem(bundle.back()), authority->pem());

  const OriginRoots roots = must(OriginRoots::read({}));
  const TrustStore system = must(roots.new_store());
  EXPECT_TRUE(trusts(system, bundle.front()));
  const TrustStore unused = must(roots.new_store());
  EXPECT_EQ(sk_X509_OBJECT_num(X509_STORE_get0_objects(unused.get())), 0) << "each reads roots only as it needs them";
  EXPECT_FALSE(trusts(system, leaf));
  EXPECT_TRUE(trusts(must(must(OriginRoots::read({state + "/ca/1.pem"})).new_store()), leaf));
  EXPECT_THAT(error_of(OriginRoots::read({put(folder + "/empty.pem", "")})), HasSubstr("no PEM certificate"));
  EXPECT_THAT(error_of(OriginRoots::read({put(folder + "/cut.pem", authority->pem().substr(0, 99))})),
              HasSubstr("damaged"));
}

TEST_F(Authorities, CertificatesAreReadAsEditorsSaveThem) {
  const std::string pem = must(CertificateAuthority::open(state))->pem();
  std::string crlf;
  for (const char c : pem) crlf += c == '\n' ? "\r\n" : std::string(1, c);
  for (const std::string& saved : {crlf, "\xef\xbb\xbf" + pem, "# Ours\n" + pem, pem.substr(0, pem.size() - 1)}) {
    EXPECT_EQ(to_pem(must(parse_certificates(saved)).front()), pem);
  }
}

}  // namespace
}  // namespace sallyport::certs
