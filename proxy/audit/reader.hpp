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
  Status open_index();
  Status find_new_chains();
  bool wants(const IndexedChain& entry);

  Reading reading_;
  std::optional<Index> index_;
  bool rescan_ = true;  // Whether to look for chains even if the index has not changed.
  std::unordered_set<std::uint64_t> known_;
  // The chains that may have more, by when they were made.
  std::multimap<std::int64_t, std::unique_ptr<ChainReader>> chains_;
};

}  // namespace sallyport::audit
