// Reads the whole journal, merging its chains by time in bounded memory. It writes nothing and blocks no writer.
#pragma once

#include <unordered_set>

#include "proxy/audit/chain_reader.hpp"

namespace sallyport::audit {

class Reader {
 public:
  Reader(const std::string& state_dir, const Filter& filter, FaultHandler on_fault);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // Delivers the matching events that no earlier call did. A journal that does not exist yet is empty.
  Status read(const EntryHandler& on_entry);
  // The same, but only the latest `count` of all. It starts with the newest segments, and may report a fault twice.
  Status read_last(std::size_t count, const EntryHandler& on_entry);

 private:
  Status find_new_chains();

  Reading reading_;
  std::optional<std::int64_t> index_size_;
  std::unordered_set<std::uint64_t> known_;
  // The chains that may have more, by when they were made.
  std::multimap<std::int64_t, std::unique_ptr<ChainReader>> chains_;
};

}  // namespace sallyport::audit
