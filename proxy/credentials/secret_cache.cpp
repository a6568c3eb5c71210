#include "proxy/credentials/secret_cache.hpp"

#include "proxy/base/log.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::credentials {

void SecretCache::fetch(const std::string& reference, Entry& entry) {
  entry.pending = true;
  secrets_.fetch(reference, [&loop = loop_, &entry, reference](const Result<vault::CachedSecret>& result) {
    loop.post([&entry, reference, result] {
      const bool is_news = !result && (entry.latest || entry.latest.error().message != result.error().message);
      if (is_news) log::warn(concat("the secret ", reference, " is unavailable: ", result.error().message));
      entry.latest = result;
      entry.pending = false;
      entry.fetched.notify();
    });
  });
}

net::Task<Result<std::shared_ptr<const Secret>>> SecretCache::get(const std::string& reference) {
  std::shared_ptr<Entry>& slot = entries_[reference];
  if (!slot) slot = std::make_shared<Entry>();
  const std::shared_ptr<Entry> entry = slot;
  if (!entry->is_fresh(net::Clock::now())) {
    if (!entry->pending) fetch(reference, *entry);
    co_await entry->fetched.wait();
  }
  if (!entry->latest) co_return entry->latest.error();
  co_return entry->latest->value;
}

net::Task<Result<std::shared_ptr<const vault::Material>>> SecretCache::get(const std::string& /*session_id*/,
                                                                           const policy::Decision& decision) {
  const policy::Credential& credential = *decision.credential;
  const auto material = std::make_shared<vault::Material>();
  const std::pair<const std::string*, Secret*> parts[] = {{&credential.secret, &material->secret},
                                                          {&credential.key_id, &material->key_id},
                                                          {&credential.session_token, &material->session_token}};
  for (const auto& part : parts) {
    if (part.first->empty()) continue;
    const auto secret = co_await get(*part.first);
    if (!secret) co_return secret.error();
    *part.second = Secret((*secret)->reveal());
  }
  co_return material;
}

void SecretCache::sweep(net::Instant now) {
  std::erase_if(entries_, [&](const auto& item) { return !item.second->pending && !item.second->is_fresh(now); });
}

}  // namespace sallyport::credentials
