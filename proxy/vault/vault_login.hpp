// The gateway's standing with Vault: a token that it is given or logs in for, renews, and replaces.
#pragma once

#include <mutex>

#include "proxy/base/crypto.hpp"
#include "proxy/vault/vault_api.hpp"

namespace sallyport::vault {

// Safe from any thread. Calls block.
class VaultLogin {
 public:
  // Leases end with the token that made them.
  struct Term {
    Digest token{};
    Uptime ends_at = Uptime::max();
  };

  VaultLogin(const Settings& settings, const VaultApi& api) : settings_(settings), api_(api) {}

  // Calls with the token. If Vault no longer knows that, it logs in again, once. `used` is told which token it was.
  Answer<VaultReply> call(const VaultCall& call, Term* used = nullptr);
  // Renews or replaces the token if that is due.
  Answer<Term> keep_alive();
  bool is_in_use() const { return in_use_; }
  // Revokes a token that the gateway logged in for.
  void log_out();

 private:
  using Token = std::shared_ptr<const Secret>;

  Result<Secret> given_token() const;
  Result<Secret> login_request() const;
  // These need the lock.
  Answer<Token> current();
  Answer<Done> log_in();
  void adopt(Secret token);
  void set_life(Uptime start, std::chrono::seconds life);
  void inspect();
  void renew();

  const Settings& settings_;
  const VaultApi& api_;
  std::atomic<bool> in_use_ = false;

  std::mutex mutex_;
  Token token_;
  Term term_;
  Uptime renew_at_{};
  std::chrono::seconds first_life_{0};  // 0 until it is known.
  bool renewable_ = false;
  Fault login_fault_;
  Digest failed_request_{};
  Uptime retry_at_{};
};

}  // namespace sallyport::vault
