#include "proxy/session/store.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::session {
namespace {

template <class Map, class Key>
std::shared_ptr<Session> find_live(const Map& sessions, const Key& key) {
  const auto found = sessions.find(key);
  return found != sessions.end() && found->second->is_live() ? found->second : nullptr;
}

}  // namespace

Status Store::add(const std::shared_ptr<Session>& session) {
  const std::lock_guard lock(mutex_);
  if (const auto& source = session->description().source) {
    if (const auto holder = find_live(by_source_, *source)) {
      return Error{concat("session ", holder->description().id, " already holds the source ", source->text())};
    }
    by_source_[*source] = session;
    ++sources_generation_;
  }
  by_id_[session->description().id] = session;
  return Done{};
}

void Store::forget_source(const std::shared_ptr<Session>& session) {
  const auto& source = session->description().source;
  const auto found = source ? by_source_.find(*source) : by_source_.end();
  if (found == by_source_.end() || found->second != session) return;
  by_source_.erase(found);
  ++sources_generation_;
}

std::shared_ptr<Session> Store::remove(std::string_view id) {
  const std::lock_guard lock(mutex_);
  auto session = find_live(by_id_, id);
  if (!session) return nullptr;
  session->end();
  forget_source(session);
  by_id_.erase(session->description().id);
  return session;
}

Store::Sessions Store::remove_expired() {
  const std::lock_guard lock(mutex_);
  Sessions expired;
  std::erase_if(by_id_, [&](const auto& item) {
    if (item.second->is_live()) return false;
    item.second->end();
    forget_source(item.second);
    expired.push_back(item.second);
    return true;
  });
  return expired;
}

std::shared_ptr<Session> Store::find(std::string_view id) const {
  const std::shared_lock lock(mutex_);
  return find_live(by_id_, id);
}

std::shared_ptr<Session> Store::find(IpAddress source) const {
  const std::shared_lock lock(mutex_);
  return find_live(by_source_, source);
}

Store::Sessions Store::list() const {
  Sessions live;
  {
    const std::shared_lock lock(mutex_);
    for (const auto& [id, session] : by_id_) {
      if (session->is_live()) live.push_back(session);
    }
  }
  std::ranges::sort(live, {}, [](const auto& session) { return session->description().created; });
  return live;
}

}  // namespace sallyport::session
