#include "proxy/session/names.hpp"

namespace sallyport::session {
namespace {

constexpr std::uint32_t first_address = (198U << 24 | 18U << 16) + 1;

}  // namespace

std::optional<IpAddress> Names::note(const Host& name, std::optional<std::uint64_t> most_counted) {
  const std::lock_guard lock(mutex_);
  auto found = entries_.find(name.text());
  const bool counts_now = most_counted && (found == entries_.end() || !found->second.counted);
  if (counts_now && counted_ >= *most_counted) return std::nullopt;
  if (found == entries_.end()) {
    if (entries_.size() == most_names) return std::nullopt;
    found = entries_.emplace(name.text(), Entry{static_cast<std::uint32_t>(by_index_.size()), false}).first;
    by_index_.push_back(&found->first);
  }
  if (counts_now) {
    found->second.counted = true;
    ++counted_;
  }
  return IpAddress::from_v4(first_address + found->second.index);
}

std::optional<Host> Names::name_at(IpAddress address) const {
  const std::lock_guard lock(mutex_);
  if (!address.is_v4() || address.v4() - first_address >= by_index_.size()) return std::nullopt;
  return *Host::parse(*by_index_[address.v4() - first_address]);
}

}  // namespace sallyport::session
