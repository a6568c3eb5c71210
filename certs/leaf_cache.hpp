// Leaf certificates by host, renewed before they expire.
#pragma once

#include "certs/authority.hpp"

namespace sallyport::certs {

// For one thread. Past `capacity` the least recently used leaf is dropped.
class LeafCache {
 public:
  explicit LeafCache(std::shared_ptr<const CertificateAuthority> authority, std::size_t capacity = 1024);

  Result<Certificate> get(const Host& host, std::time_t now);
};

}  // namespace sallyport::certs
