// The journal's index: which chains exist, how far each has come, and what retention has removed.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "proxy/audit/checkpoint.hpp"
#include "proxy/audit/layout.hpp"
#include "proxy/base/file.hpp"

namespace sallyport::audit {

struct IndexedChain {
  std::uint64_t chain = 0;
  std::int64_t created_ms = 0;
  std::uint32_t first_segment = 1;  // Retention removed those before it.
  std::optional<Checkpoint> checkpoint;

  bool closed() const { return checkpoint && checkpoint->closes; }
  bool retired() const { return closed() && first_segment > checkpoint->at.segment; }
};

// The lines that say that a chain began, and that retention removed its segments before `first_segment`.
std::string chain_line(std::uint64_t chain, std::int64_t created_ms);
std::string trimmed_line(std::uint64_t chain, std::uint32_t first_segment);
// Seals one of those, or a checkpoint's text, and appends it. It waits for the journal's lock.
Status add_to_index(const Layout& layout, const Secret& key, std::string_view text);

// One thread's view of the index.
class Index {
 public:
  // A chain's place in the order in which chains began. It never changes, so a cursor can say "all before this".
  using Ordinal = std::uint64_t;

  // With an empty key, nothing is verified.
  Index(Layout layout, const Secret& key);

  // Reads only what was added since the last call, and tells whether there was any. A missing index is empty.
  Result<bool> refresh();
  // Brings what was read to the disk.
  void sync() const;
  // Rewrites the index without its outdated lines once they are many, unless that would hide damage.
  Status compact();

  const Layout& layout() const { return layout_; }
  const std::map<Ordinal, IndexedChain>& chains() const { return known_.chains; }
  const std::set<Ordinal>& unclosed() const { return known_.unclosed; }
  const IndexedChain* find(std::uint64_t chain) const;
  Ordinal next_ordinal() const { return known_.next; }
  // When the last of the chains that retention removed and the index has forgotten was closed.
  std::int64_t retired_until_ms() const { return known_.retired_until_ms; }
  // A sentence on the first line whose seal is wrong.
  std::optional<std::string> fault() const;

 private:
  struct Known {
    std::map<Ordinal, IndexedChain> chains;
    std::unordered_map<std::uint64_t, Ordinal> ordinals;
    std::set<Ordinal> unclosed;
    Ordinal next = 0;
    std::int64_t retired_until_ms = 0;
    std::size_t bytes = 0, lines = 0;
    std::string last_line;
    std::optional<std::size_t> first_bad_line;
  };

  void take_in(std::string_view line);
  void take_in_checkpoint(const Checkpoint& checkpoint);

  Layout layout_;
  std::optional<Sealer> sealer_;
  UniqueFd file_;  // Held open, so that a file that replaces it has another inode.
  Known known_;
};

}  // namespace sallyport::audit
