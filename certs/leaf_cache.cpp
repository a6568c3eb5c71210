#include "certs/leaf_cache.hpp"

#include <openssl/x509.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "certs/x509.hpp"

namespace sallyport::certs {
namespace {

// Far short of a leaf's life, so that a client whose clock is days ahead still accepts it.
constexpr std::time_t renew_after = day;

// OpenSSL encodes a certificate anew for each handshake, unless it has read it from its encoding.
Certificate with_encoding(const Certificate& made) {
  const Certificate read(X509_dup(made.get()), X509_free);
  return read ? read : made;
}

}  // namespace

LeafCache::LeafCache(std::shared_ptr<const CertificateAuthority> authority, std::size_t capacity)
    : authority_(std::move(authority)), capacity_(std::max<std::size_t>(capacity, 1)) {}

Result<Certificate> LeafCache::get(const Host& host, std::time_t now) {
  if (const auto found = by_host_.find(host.text()); found != by_host_.end()) {
    // Our own clock may also have been set back.
    if (std::abs(now - found->second->issued_at) < renew_after) {
      leaves_.splice(leaves_.begin(), leaves_, found->second);
      Leaf& leaf = leaves_.front();
      if (!std::exchange(leaf.used_again, true)) leaf.certificate = with_encoding(leaf.certificate);
      return leaf.certificate;
    }
    leaves_.erase(found->second);
    by_host_.erase(found);
  }
  auto issued = authority_->issue(host, now);
  if (!issued) return issued;
  if (leaves_.size() == capacity_) {
    by_host_.erase(leaves_.back().host);
    leaves_.pop_back();
  }
  leaves_.push_front({host.text(), *issued, now});
  by_host_.emplace(host.text(), leaves_.begin());
  return issued;
}

}  // namespace sallyport::certs
