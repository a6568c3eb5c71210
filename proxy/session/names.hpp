// The names that a session has used: their synthetic addresses, and their count against `limits.hosts`.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "proxy/base/host.hpp"

namespace sallyport::session {

// Safe from any thread. An address is never given to a second name.
class Names {
 public:
  static constexpr std::size_t most_names = 16384;

  // The name's address in 198.18.0.0/15. Nothing if it is new and one of the limits is reached.
  // With `most_counted`, the name counts towards that limit.
  std::optional<IpAddress> note(const Host& name, std::optional<std::uint64_t> most_counted);
  std::optional<Host> name_at(IpAddress address) const;

 private:
  struct Entry {
    std::uint32_t index;
    bool counted;
  };

  mutable std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  std::vector<const std::string*> by_index_;
  std::uint64_t counted_ = 0;
};

}  // namespace sallyport::session
