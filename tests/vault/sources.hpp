// A fixture with a home folder and variables of its own, so that no test reaches the user's Vault.
#pragma once

#include <future>
#include <map>
#include <optional>

#include "proxy/vault/secrets.hpp"
#include "tests/vault/scratch.hpp"

namespace sallyport::vault {

class Sources : public Scratch {
 public:
  Sources() {
    for (const char* name :
         {"VAULT_ADDR", "VAULT_AGENT_ADDR", "VAULT_TOKEN", "VAULT_NAMESPACE", "VAULT_TLS_SERVER_NAME",
          "CREDENTIALS_DIRECTORY", "BAO_ADDR", "BAO_AGENT_ADDR", "BAO_TOKEN", "BAO_NAMESPACE", "BAO_TLS_SERVER_NAME"}) {
      set(name, "");
    }
    set("HOME", folder);
  }
  ~Sources() override {
    for (const auto& [name, value] : before_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

 protected:
  void set(const char* name, const std::string& value) {
    const char* old = std::getenv(name);
    before_.emplace(name, old == nullptr ? std::nullopt : std::optional<std::string>(old));
    setenv(name, value.c_str(), 1);
  }
  static std::future<Result<CachedSecret>> start_fetch(Secrets& secrets, const std::string& reference) {
    const auto promise = std::make_shared<std::promise<Result<CachedSecret>>>();
    auto future = promise->get_future();
    secrets.fetch({{.secret = reference}},
                  [promise](Result<CachedSecret> outcome) { promise->set_value(std::move(outcome)); });
    return future;
  }
  // The secret, or the error.
  static std::string fetched(Secrets& secrets, const std::string& reference) {
    const auto outcome = start_fetch(secrets, reference).get();
    return outcome ? std::string(outcome->value->secret.reveal()) : outcome.error().message;
  }

 private:
  std::map<std::string, std::optional<std::string>> before_;
};

}  // namespace sallyport::vault
