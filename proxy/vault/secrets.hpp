// Turns secret references into secrets.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "proxy/base/result.hpp"
#include "proxy/base/secret.hpp"
#include "proxy/outbound/http_client.hpp"

namespace sallyport::vault {

// HashiCorp Vault. What is left empty comes from VAULT_ADDR and its sibling variables.
struct VaultSettings {
  std::string address;
  std::string token;  // A reference: store://, env:// or file://.
  std::string name_space;
  std::string ca_file;
};

struct Settings {
  std::string state_dir;
  VaultSettings vault;
  std::vector<std::string> own_references;  // The gateway's own secrets, which no policy may name.
  Upstream upstream;
};

// Reads of a policy's secrets from their sources.
struct FetchCounts {
  std::uint64_t succeeded = 0, failed = 0;
};

struct CachedSecret {
  std::shared_ptr<const Secret> value;
  std::chrono::steady_clock::time_point ask_again_at;  // Until then a caller may keep using `value`.
};

// Safe to call from any thread. It starts no thread before the first `fetch`.
class Secrets {
 public:
  explicit Secrets(Settings settings);
  // Waits for its threads. Callbacks that have not run are dropped.
  ~Secrets();

  // An error if a policy may not refer to this: the gateway's Vault login, keys or state folder.
  Status permit(const std::string& reference) const;
  // For the gateway's own secrets and for checks at start-up. It blocks, and does not ask `permit`.
  Result<Secret> read(const std::string& reference);
  // For a policy's secrets. It never blocks: `done` runs on another thread, or at once.
  void fetch(const std::string& reference, std::function<void(Result<CachedSecret>)> done);

  // For outbound::Request. It lasts as long as this object.
  const outbound::Network* upstream() const;
  FetchCounts fetch_counts() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sallyport::vault
