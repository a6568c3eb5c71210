// Reads the events of one chain in the order in which they were written.
#pragma once

#include <map>
#include <unordered_map>

#include "proxy/audit/filter.hpp"
#include "proxy/audit/index.hpp"
#include "proxy/audit/record.hpp"
#include "proxy/audit/segment_reader.hpp"

namespace sallyport::audit {

// An event with the memory that it borrows from.
struct Entry {
  Event event;
  std::int64_t logged_ms = 0;
  std::shared_ptr<const SessionFacts> session;
  std::vector<char> fields;
};

using EntryHandler = std::function<void(std::unique_ptr<Entry>)>;

// What the chains of one reading share.
struct Reading {
  Layout layout;
  Secret key;  // Empty if it is lost.
  Filter filter;
  FaultHandler on_fault;
  bool skipped_old_segments = false;
};

// A pass is `begin_pass`, then `advance` and `deliver` in turn until `advance` gives nothing, then `end_pass`.
class ChainReader {
 public:
  ChainReader(Reading& reading, std::uint64_t chain, bool in_index);

  // Before the first pass: goes on from the `position` and `open_intents` of an earlier reader.
  void resume(Position position, std::string_view open_intents);
  // `entry` says where the chain starts, and how far it must reach.
  Status begin_pass(const IndexedChain& entry);
  // The time of the next batch.
  Result<std::optional<std::int64_t>> advance();
  void deliver(const EntryHandler& on_entry);
  // Returns whether the chain is over. If so, its open intents are delivered as aborted.
  bool end_pass(const EntryHandler& on_entry);

  std::uint64_t chain() const { return chain_; }
  // The end of the last batch that `advance` gave.
  Position position() const;
  // The intents that have no outcome so far, with their sessions, as records.
  std::string open_intents() const;

 private:
  struct Intent {
    std::string fields;
    std::int64_t logged_ms;
    std::shared_ptr<const SessionFacts> session;
  };

  SegmentReader reader_of(std::uint32_t number);
  Status skip_old_segments();
  Status open_next_segment();
  void check_end();
  bool take_in(RecordType type, std::string_view fields, const EntryHandler& on_entry);
  void offer(Event event, std::string_view fields, std::int64_t logged_ms,
             const std::shared_ptr<const SessionFacts>& session, const EntryHandler& on_entry) const;
  void report(std::string_view what) const;

  Reading& reading_;
  const std::uint64_t chain_;
  bool stray_;  // Not in the index, and not yet reported.
  bool ended_ = false;
  std::optional<Sealer> sealer_;
  std::vector<std::uint32_t> segments_ahead_;  // The next one is last.
  std::uint32_t segment_number_ = 0;
  std::optional<SegmentReader> segment_;
  Position resume_at_, checkpoint_at_;
  Batch batch_;
  std::unordered_map<std::uint64_t, std::shared_ptr<const SessionFacts>> sessions_;
  std::map<std::uint64_t, Intent> intents_;
};

}  // namespace sallyport::audit
