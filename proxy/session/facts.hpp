// What origins have told the gateway about ids for one session. Safe from any thread.
#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace sallyport::session {

class Facts {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  std::optional<std::string> find(const std::string& key, Instant now) const;
  void learn(const std::string& key, const std::string& account, Instant now);

 private:
  struct Known {
    std::string account;
    Instant expires;
  };

  mutable std::mutex mutex_;
  std::unordered_map<std::string, Known> known_;
};

}  // namespace sallyport::session
