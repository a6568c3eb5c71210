#include "proxy/session/name_cache.hpp"

namespace sallyport::session {
namespace {

constexpr std::size_t most_kept = 1024;

}  // namespace

NameCache::Known NameCache::recall(const Host& name) const {
  const auto found = known_.find(name.text());
  return found == known_.end() ? Known{} : found->second;
}

void NameCache::keep(const Host& name, Known known) {
  if (known_.size() >= most_kept) known_.clear();
  known_[name.text()] = known;
}

std::optional<IpAddress> NameCache::note(const Host& name, std::optional<std::uint64_t> most_counted) {
  const Known known = recall(name);
  if (known.address && (known.counted || !most_counted)) return known.address;
  const auto address = names_.note(name, most_counted);
  if (address) keep(name, {address, known.counted || most_counted});
  return address;
}

bool NameCache::count(const Host& name, std::uint64_t most_counted) {
  const Known known = recall(name);
  if (known.counted) return true;
  if (!names_.count(name, most_counted)) return false;
  keep(name, {known.address, true});
  return true;
}

}  // namespace sallyport::session
