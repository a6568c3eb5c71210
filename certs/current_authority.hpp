// The CA that signs now, which a rotation replaces.
#pragma once

#include <mutex>

#include "certs/authority.hpp"

namespace sallyport::certs {

// Safe from any thread.
class CurrentAuthority {
 public:
  std::shared_ptr<const CertificateAuthority> get() const {
    const std::lock_guard lock(mutex_);
    return authority_;
  }
  void set(std::shared_ptr<const CertificateAuthority> authority) {
    const std::lock_guard lock(mutex_);
    authority_ = std::move(authority);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const CertificateAuthority> authority_;
};

}  // namespace sallyport::certs
