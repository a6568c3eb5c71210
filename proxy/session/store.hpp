// The live sessions of this process.
#pragma once

#include <map>
#include <shared_mutex>

#include "proxy/session/session.hpp"

namespace sallyport::session {

// Safe from any thread. Look-ups give only live sessions.
class Store {
 public:
  using Sessions = std::vector<std::shared_ptr<Session>>;

  // An error if a live session holds its source address.
  Status add(const std::shared_ptr<Session>& session);
  // Ends it, and gives it back; null if there is none.
  std::shared_ptr<Session> remove(std::string_view id);
  Sessions remove_expired();

  std::shared_ptr<Session> find(std::string_view id) const;
  std::shared_ptr<Session> find(IpAddress source) const;
  Sessions list() const;
  // Changes whenever a source address gains or loses a session. Read it before the look-up that is to be cached.
  std::uint64_t sources_generation() const { return sources_generation_.load(std::memory_order_acquire); }

 private:
  void forget_source(const std::shared_ptr<Session>& session);

  mutable std::shared_mutex mutex_;
  std::map<std::string, std::shared_ptr<Session>, std::less<>> by_id_;
  std::map<IpAddress, std::shared_ptr<Session>> by_source_;
  std::atomic<std::uint64_t> sources_generation_{1};
};

}  // namespace sallyport::session
