// Making the certificate for a host's first visit.
#include <benchmark/benchmark.h>
#include <openssl/x509v3.h>

#include "certs/x509.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::certs {
namespace {

void issue_leaf(benchmark::State& state) {
  const std::time_t now = std::time(nullptr);
  const Key key = *generate_key();
  const auto authority = *CertificateAuthority::supplied(to_pem(*make_root(key, now)), to_pem(key));
  std::size_t count = 0;
  for (auto _ : state) {
    const Host host = *Host::parse(concat("h", std::to_string(++count), ".example.com"));
    const auto leaf = authority->issue(host, now);
    if (!leaf || X509_check_host(leaf->get(), host.text().data(), host.text().size(), 0, nullptr) != 1) {
      state.SkipWithError("the certificate is wrong");
      break;
    }
  }
}

BENCHMARK(issue_leaf)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace sallyport::certs
