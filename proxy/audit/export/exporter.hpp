// Delivers the journal to one destination, on a thread of its own. Of the processes that share a state folder, one at
// a time does so, for the chains of all, living or ended.
#pragma once

#include "proxy/audit/export/feed.hpp"
#include "proxy/audit/pacer.hpp"

namespace sallyport::audit {

class Exporter {
 public:
  struct Counts {
    std::atomic<std::uint64_t> delivered{0}, rejected{0}, failures{0};
  };

  // `key` and `secrets` must outlive it.
  Exporter(const Layout& layout, const Secret& key, Destination destination, vault::Secrets& secrets);

  void start();
  // From now on it delivers what is owed, and stops at the first failure.
  void ask_to_finish() { pacer_.ask_to_finish(); }
  void finish_by(Pacer::Instant deadline) { pacer_.finish_by(deadline); }

  const Destination& destination() const { return destination_; }
  const Counts& counts() const { return counts_; }
  // Whether a part of the journal that it was owed is missing or damaged.
  bool met_damage() const { return met_damage_; }

 private:
  void run();
  Result<bool> take_over();
  // Whether all that was owed is delivered.
  bool deliver_round();
  bool deliver_queue();
  void tally(std::span<const Outgoing> events, const Attempt& attempt);
  void save(bool at_once);
  void complain(const std::string& message);

  const Secret& key_;
  const Destination destination_;
  Counts counts_;
  std::atomic<bool> met_damage_{false};
  std::uint64_t rejected_in_all_ = 0;  // By every process, for the cursor.
  Index index_;
  std::unique_ptr<Sink> sink_;
  UniqueFd lock_;
  std::optional<Feed> feed_;
  std::vector<Outgoing> queue_;
  std::size_t most_at_once_ = Feed::batch_events;
  std::optional<Cursor> unsaved_;  // Covers only what is settled.
  Index::Ordinal synced_ordinal_ = 0;
  Pacer::Instant next_save_;
  std::chrono::milliseconds back_off_{0}, wait_{0};
  std::map<std::string, Pacer::Instant> complaints_;
  Pacer pacer_;  // Last, so that its thread ends before the rest goes.
};

}  // namespace sallyport::audit
