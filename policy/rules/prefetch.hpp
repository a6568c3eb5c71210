// Asks for the memory that a decision is about to read. A large policy outgrows the processor's caches, and this
// lets the waits overlap. All are inlined by force, since g++ drops a call to a function that only prefetches.
#pragma once

#include "policy/rules/rule_set.hpp"

namespace sallyport::policy {

template <class T>
[[gnu::always_inline]] inline void prefetch_object(const T& object) {
  constexpr std::size_t cache_line = 64;
  const char* bytes = reinterpret_cast<const char*>(&object);
  for (std::size_t at = 0; at < sizeof(T); at += cache_line) __builtin_prefetch(bytes + at);
  __builtin_prefetch(bytes + sizeof(T) - 1);
}

[[gnu::always_inline]] inline void prefetch(const Rule& rule) {
  prefetch_object(rule);
  if (!rule.methods.empty()) prefetch_object(rule.methods.front());
  if (!rule.accounts.empty()) prefetch_object(rule.accounts.front());
  if (rule.paths.empty()) return;
  const PathPattern& path = rule.paths.front();
  for (const PathPattern::Part& part : path.parts) prefetch_object(part);
  __builtin_prefetch(path.accounts.data());
}

[[gnu::always_inline]] inline void prefetch(const Site& site, const Rule& its_rule) {
  prefetch_object(site);
  prefetch_object(its_rule);
  __builtin_prefetch(site.host.domain.data());
  __builtin_prefetch(static_cast<const void*>(site.rules.data()));
  __builtin_prefetch(static_cast<const void*>(site.places.data()));
  __builtin_prefetch(site.credentials.data());
  prefetch(its_rule);
}

}  // namespace sallyport::policy
