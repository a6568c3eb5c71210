// The names that a session has used: their synthetic addresses, and their count against `limits.hosts`.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "proxy/base/host.hpp"

namespace sallyport::session {

// Counts from the first synthetic address.
using AddressIndex = std::uint32_t;

struct UsedName {
  std::string name;
  std::optional<AddressIndex> address;
  bool counted = false;
};

// Safe from any thread. An address is never given to a second name.
class Names {
 public:
  static constexpr std::size_t most_names = 16384;
  static constexpr AddressIndex all_addresses = (1U << 17) - 2;

  // The name's address in 198.18.0.0/15. Nothing if it is new and one of the limits is reached.
  // With `most_counted`, the name counts towards that limit.
  std::optional<IpAddress> note(const Host& name, std::optional<std::uint64_t> most_counted);
  // Counts the name, and gives it no address. False if it is new and one of the limits is reached.
  bool count(const Host& name, std::uint64_t most_counted);
  std::optional<Host> name_at(IpAddress address) const;

  // A stored session gives out only addresses below a mark that is already durable. After a crash it goes on from that
  // mark, so the addresses of names that were not saved yet stay unused.
  void allow_below(AddressIndex mark);
  void skip_to(AddressIndex mark);
  AddressIndex next_address() const { return next_; }

  bool has_unsaved() const { return has_unsaved_.load(std::memory_order_relaxed); }
  std::vector<UsedName> take_unsaved();
  // Takes in what an earlier process or another gateway has saved.
  void merge(const UsedName& used);

 private:
  struct Entry {
    std::optional<AddressIndex> address;
    bool counted = false;
  };
  using Entries = std::unordered_map<std::string, Entry>;

  const Entry* use(const Host& name, std::optional<std::uint64_t> most_counted, bool needs_address);

  mutable std::mutex mutex_;
  Entries entries_;
  std::unordered_map<AddressIndex, const std::string*> by_address_;
  std::vector<const Entries::value_type*> unsaved_;
  std::uint64_t counted_ = 0;
  AddressIndex allowed_ = all_addresses;
  std::atomic<AddressIndex> next_{0};
  std::atomic<bool> has_unsaved_{false};
};

}  // namespace sallyport::session
