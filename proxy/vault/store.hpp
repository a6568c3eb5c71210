// The embedded vault: named secrets in one encrypted file. docs/secrets.md has the format.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proxy/base/result.hpp"
#include "proxy/base/secret.hpp"

namespace sallyport::vault {

// Safe between threads and processes. Reading creates nothing.
class Store {
 public:
  struct Listing {
    std::string name;
    std::int64_t updated_at = 0;  // Seconds since the epoch.
  };

  explicit Store(std::string state_dir) : state_dir_(std::move(state_dir)) {}

  static Status check_name(std::string_view name);

  Result<Secret> get(const std::string& name) const;
  Result<std::vector<Listing>> list() const;
  Status set(const std::string& name, const Secret& value) const;
  // False if there is no such secret.
  Result<bool> remove(const std::string& name) const;
  // Encrypts the vault under a new key. False if there is no vault yet.
  Result<bool> rekey() const;

  // The gateway's own entries, whose names hold a ':'. No policy can name one, and `list` leaves them out.
  // The secret is empty if there is none.
  Result<Secret> get_own(const std::string& name) const;
  Status set_own(const std::string& name, const Secret& value) const;

 private:
  std::string state_dir_;
};

}  // namespace sallyport::vault
