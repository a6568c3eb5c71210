// One worker's copy of the names that a session uses most, so that asking again takes no lock.
#pragma once

#include "proxy/session/names.hpp"

namespace sallyport::session {

// For one thread. It has the calls of `Names`. What those once gave never changes, so nothing here goes stale.
class NameCache {
 public:
  explicit NameCache(Names& names) : names_(names) {}

  std::optional<IpAddress> note(const Host& name, std::optional<std::uint64_t> most_counted);
  bool count(const Host& name, std::uint64_t most_counted);

 private:
  struct Known {
    std::optional<IpAddress> address;
    bool counted = false;
  };

  Known recall(const Host& name) const;
  void keep(const Host& name, Known known);

  Names& names_;
  std::unordered_map<std::string, Known> known_;
};

}  // namespace sallyport::session
