// Leaf certificates by host, renewed before they expire.
#pragma once

#include <list>
#include <unordered_map>

#include "certs/authority.hpp"

namespace sallyport::certs {

// For one thread. Past `capacity` the least recently used leaf is dropped.
class LeafCache {
 public:
  explicit LeafCache(std::shared_ptr<const CertificateAuthority> authority, std::size_t capacity = 1024);
  LeafCache(LeafCache&&) = default;
  LeafCache& operator=(LeafCache&&) = default;

  Result<Certificate> get(const Host& host, std::time_t now);

 private:
  struct Leaf {
    std::string host;
    Certificate certificate;
    std::time_t issued_at = 0;
    bool used_again = false;
  };

  std::shared_ptr<const CertificateAuthority> authority_;
  std::size_t capacity_;
  std::list<Leaf> leaves_;  // The most recently used is first.
  std::unordered_map<std::string, std::list<Leaf>::iterator> by_host_;
};

}  // namespace sallyport::certs
