#include "proxy/session/facts.hpp"

namespace sallyport::session {
namespace {

constexpr std::size_t most_facts = 1024, longest_fact = 1024;
constexpr std::chrono::minutes lifetime{5};  // A repository keeps its id when it moves to another owner.

}  // namespace

std::optional<std::string> Facts::find(const std::string& key, Instant now) const {
  const std::lock_guard lock(mutex_);
  const auto found = known_.find(key);
  if (found == known_.end() || now >= found->second.expires) return std::nullopt;
  return found->second.account;
}

void Facts::learn(const std::string& key, const std::string& account, Instant now) {
  if (key.size() + account.size() > longest_fact) return;
  const std::lock_guard lock(mutex_);
  if (known_.size() == most_facts) known_.clear();
  known_[key] = {account, now + lifetime};
}

}  // namespace sallyport::session
