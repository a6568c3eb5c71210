#include "proxy/session/names.hpp"

#include <algorithm>
#include <utility>

namespace sallyport::session {
namespace {

constexpr std::uint32_t first_address = (198U << 24 | 18U << 16) + 1;

}  // namespace

const Names::Entry* Names::use(const Host& name, std::optional<std::uint64_t> most_counted, bool needs_address) {
  auto found = entries_.find(name.text());
  const bool is_new = found == entries_.end();
  const bool counts_now = most_counted && (is_new || !found->second.counted);
  const bool takes_address = needs_address && (is_new || !found->second.address);
  if (counts_now && counted_ >= *most_counted) return nullptr;
  if (takes_address && next_ >= allowed_) return nullptr;
  if (is_new && entries_.size() >= most_names) return nullptr;
  if (is_new) found = entries_.emplace(name.text(), Entry{}).first;
  if (counts_now) {
    found->second.counted = true;
    ++counted_;
  }
  if (takes_address) {
    const AddressIndex address = next_++;
    found->second.address = address;
    by_address_[address] = &found->first;
  }
  if (counts_now || takes_address) {
    unsaved_.push_back(&*found);
    has_unsaved_ = true;
  }
  return &found->second;
}

std::optional<IpAddress> Names::note(const Host& name, std::optional<std::uint64_t> most_counted) {
  const std::lock_guard lock(mutex_);
  const Entry* entry = use(name, most_counted, true);
  if (entry == nullptr || !entry->address) return std::nullopt;
  return IpAddress::from_v4(first_address + *entry->address);
}

bool Names::count(const Host& name, std::uint64_t most_counted) {
  const std::lock_guard lock(mutex_);
  return use(name, most_counted, false) != nullptr;
}

std::optional<Host> Names::name_at(IpAddress address) const {
  if (!address.is_v4()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto found = by_address_.find(address.v4() - first_address);
  if (found == by_address_.end()) return std::nullopt;
  auto host = Host::parse(*found->second);
  return host ? std::optional(std::move(*host)) : std::nullopt;
}

void Names::allow_below(AddressIndex mark) {
  const std::lock_guard lock(mutex_);
  allowed_ = std::min(mark, all_addresses);
}

void Names::skip_to(AddressIndex mark) {
  const std::lock_guard lock(mutex_);
  next_ = std::max(next_.load(), std::min(mark, all_addresses));
}

std::vector<UsedName> Names::take_unsaved() {
  const std::lock_guard lock(mutex_);
  std::vector<UsedName> taken;
  for (const auto* each : std::exchange(unsaved_, {})) {
    taken.push_back({each->first, each->second.address, each->second.counted});
  }
  has_unsaved_ = false;
  return taken;
}

void Names::merge(const UsedName& used) {
  const std::lock_guard lock(mutex_);
  auto& [name, entry] = *entries_.try_emplace(used.name).first;
  if (used.counted && !std::exchange(entry.counted, true)) ++counted_;
  if (!used.address || *used.address >= all_addresses || !by_address_.emplace(*used.address, &name).second) return;
  if (!entry.address) entry.address = used.address;
  next_ = std::max(next_.load(), *used.address + 1);
}

}  // namespace sallyport::session
