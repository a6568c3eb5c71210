// The CA that signs now, which a rotation replaces.
#pragma once

#include <atomic>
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
  // Takes no lock, so a worker asks this on each handshake, and calls `get` only after a rotation.
  bool is(const std::shared_ptr<const CertificateAuthority>& held) const { return address_ == held.get(); }
  void set(std::shared_ptr<const CertificateAuthority> authority) {
    const std::lock_guard lock(mutex_);
    authority_ = std::move(authority);
    address_ = authority_.get();
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const CertificateAuthority> authority_;
  std::atomic<const CertificateAuthority*> address_ = nullptr;
};

}  // namespace sallyport::certs
