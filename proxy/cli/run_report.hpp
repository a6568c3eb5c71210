// Collects what the gateway refused during a `run`, to tell the user when the terminal is theirs again.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "policy/policy.hpp"
#include "proxy/audit/event.hpp"

namespace sallyport::cli {

class RefusalReport {
 public:
  // Safe from any thread.
  void note(const audit::Event& event);
  // Printable lines, or nothing. `search_domains` are the resolver's suffixes, separated by spaces.
  std::string text(const policy::Binding& binding, std::string_view search_domains, const std::string& session);

 private:
  struct Entry {
    std::string line, advice;
    std::string name;  // Only for a look-up.
    std::uint64_t count = 0;
  };

  bool is_suffix_try(const std::string& name, const policy::Binding& binding, std::string_view search_domains) const;

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::uint64_t left_out_ = 0;
};

}  // namespace sallyport::cli
