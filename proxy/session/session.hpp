// One sandbox's standing with the gateway: its policy, the hashes of its tokens, and what it has used.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "policy/policy.hpp"
#include "proxy/base/crypto.hpp"
#include "proxy/session/facts.hpp"
#include "proxy/session/handed_out.hpp"
#include "proxy/session/names.hpp"
#include "proxy/session/usage.hpp"

namespace sallyport::session {

using WallTime = std::chrono::system_clock::time_point;

struct Description {
  std::string id, tenant;
  policy::Params params;  // As given, without the policy's defaults.
  std::map<std::string, std::string> labels;
  std::optional<IpAddress> source;
  WallTime created;
  std::optional<WallTime> expires;
};

// What the sandbox is given. The session keeps only hashes of it.
struct Grant {
  std::string password;
  std::map<std::string, std::string> tokens;  // By credential.
};

// Safe from any thread.
class Session final : public policy::Tokens {
 public:
  // Fills `grant`.
  Session(Description description, std::shared_ptr<const policy::Binding> binding, Grant& grant);

  const Description& description() const { return description_; }
  bool is_live() const;
  void end() { ended_ = true; }

  std::string_view credential_of(std::string_view text) const override;
  std::optional<Handed> handed(std::string_view text, const policy::Request& request) const override;
  bool has_password(std::string_view password) const;
  // The worthless secret key that goes with a token, for a credential that signs. It is derived, and never kept.
  std::string signing_key(std::string_view token) const;

  // `binding` takes a lock, so a worker keeps its own copy until `generation` changes.
  std::shared_ptr<const policy::Binding> binding() const;
  std::uint64_t generation() const { return generation_.load(std::memory_order_acquire); }
  void rebind(std::shared_ptr<const policy::Binding> binding);

  Names& names() { return names_; }
  HandedOut& handed_out() { return handed_out_; }
  Facts& facts() { return facts_; }
  Usage& usage() { return usage_; }

 private:
  Description description_;
  // Expiry is by whichever clock gets there first: neither setting the time back nor a suspend extends it.
  std::chrono::steady_clock::time_point latest_end_ = std::chrono::steady_clock::time_point::max();
  Digest password_hash_;
  std::vector<std::pair<Digest, std::string>> token_hashes_;
  std::atomic<bool> ended_{false};

  mutable std::mutex mutex_;
  std::shared_ptr<const policy::Binding> binding_;
  std::atomic<std::uint64_t> generation_{1};

  Names names_;
  HandedOut handed_out_;
  Facts facts_;
  Usage usage_;
};

}  // namespace sallyport::session
