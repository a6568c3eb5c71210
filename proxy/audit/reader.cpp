#include "proxy/audit/reader.hpp"

#include <algorithm>
#include <deque>
#include <queue>

#include "proxy/base/stored.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

constexpr std::size_t max_sorted_events = 8192, max_sorted_bytes = 32 << 20;
constexpr std::int64_t first_look_back_ms = 10'000, look_back_growth = 16;

// Events are written as they end. This puts them in the order in which they began.
class Sorter {
 public:
  explicit Sorter(const EntryHandler& on_entry) : on_entry_(on_entry) {}

  void add(std::unique_ptr<Entry> entry) {
    bytes_ += entry->fields.size();
    heap_.push_back({entry->event.time_ms, arrivals_++, std::move(entry)});
    std::push_heap(heap_.begin(), heap_.end(), later);
    while (heap_.size() > max_sorted_events || bytes_ > max_sorted_bytes) release_first();
  }
  void release_all() {
    while (!heap_.empty()) release_first();
  }

 private:
  struct Held {
    std::int64_t time_ms;
    std::uint64_t arrival;
    std::unique_ptr<Entry> entry;
  };
  static bool later(const Held& a, const Held& b) {
    return std::pair(a.time_ms, a.arrival) > std::pair(b.time_ms, b.arrival);
  }
  void release_first() {
    std::pop_heap(heap_.begin(), heap_.end(), later);
    bytes_ -= heap_.back().entry->fields.size();
    on_entry_(std::move(heap_.back().entry));
    heap_.pop_back();
  }

  const EntryHandler& on_entry_;
  std::vector<Held> heap_;
  std::size_t bytes_ = 0;
  std::uint64_t arrivals_ = 0;
};

}  // namespace

Reader::Reader(const std::string& state_dir, const Filter& filter, FaultHandler on_fault)
    : reading_{Layout(state_dir), {}, filter, std::move(on_fault)} {}

Status Reader::open_index() {
  const Layout& layout = reading_.layout;
  if (index_ && !reading_.key.empty()) return Done{};
  if (!is_missing(layout.key_file())) {
    auto key = layout.read_key();
    if (!key) return key.error();
    reading_.key = *std::move(key);
    index_.reset();
  }
  if (!index_) index_.emplace(layout, reading_.key);
  return Done{};
}

// The index alone rules out most chains of earlier runs, so that they cost no system call.
bool Reader::wants(const IndexedChain& entry) {
  if (entry.retired() || (reading_.filter.id && reading_.filter.id->chain != entry.chain)) return false;
  if (!entry.closed() || entry.checkpoint->time_ms >= reading_.filter.since_ms) return true;
  reading_.skipped_old_segments = true;
  return false;
}

Status Reader::find_new_chains() {
  const Layout& layout = reading_.layout;
  if (Status opened = open_index(); !opened) return opened;
  const auto changed = index_->refresh();
  if (!changed) return changed.error();
  if (!std::exchange(rescan_, false) && !*changed) return Done{};

  const auto on_disk = layout.list_chains();
  if (!on_disk) return on_disk.error();
  // Again, for the chains that began meanwhile.
  if (const auto read = index_->refresh(); !read) return read.error();
  if (reading_.key.empty() && !on_disk->empty() && is_missing(layout.key_file())) {
    reading_.on_fault(printable(layout.key_file()) + " is missing, so nothing is verified");
  }
  if (const auto fault = index_->fault()) reading_.on_fault(*fault);
  const auto add = [this](const IndexedChain& entry, bool in_index) {
    if (!known_.insert(entry.chain).second || !wants(entry)) return;
    chains_.emplace(entry.created_ms, std::make_unique<ChainReader>(reading_, entry.chain, in_index));
  };
  for (const auto& [ordinal, entry] : index_->chains()) add(entry, true);
  for (const std::uint64_t chain : *on_disk) {
    if (known_.contains(chain)) continue;
    // A folder with no segment may be so new that its writer has not locked it, and would be taken for ended.
    if (const auto segments = layout.list_segments(chain); segments && !segments->empty()) add({chain, 0}, false);
  }
  return Done{};
}

Status Reader::read(const EntryHandler& on_entry) {
  const UniqueFd held = reading_.layout.hold_off_retention();
  if (Status found = find_new_chains(); !found) return found;
  Sorter sorter(on_entry);
  const EntryHandler sort = [&sorter](std::unique_ptr<Entry> entry) { sorter.add(std::move(entry)); };
  using Head = std::pair<std::int64_t, decltype(chains_)::iterator>;  // A chain, by the time of its next batch.
  const auto later = [](const Head& a, const Head& b) { return a.first > b.first; };
  std::priority_queue<Head, std::vector<Head>, decltype(later)> heads(later);

  // A chain joins only when the merge reaches its start, so memory follows the number that ran at one time.
  for (auto waiting = chains_.begin(); waiting != chains_.end() || !heads.empty();) {
    auto chain = waiting;
    if (waiting != chains_.end() && (heads.empty() || waiting->first <= heads.top().first)) {
      ++waiting;
      const IndexedChain* entry = index_->find(chain->second->chain());
      if (entry != nullptr && entry->retired()) {
        chains_.erase(chain);
        continue;
      }
      if (Status begun = chain->second->begin_pass(entry != nullptr ? *entry : IndexedChain{}); !begun) return begun;
    } else {
      chain = heads.top().second;
      heads.pop();
      chain->second->deliver(sort);
    }
    const auto time = chain->second->advance();
    if (!time) return time.error();
    if (*time) {
      heads.emplace(**time, chain);
    } else if (chain->second->end_pass(sort)) {
      chains_.erase(chain);
    }
  }
  sorter.release_all();
  return Done{};
}

Status Reader::read_last(std::size_t count, const EntryHandler& on_entry) {
  const std::int64_t asked_since = reading_.filter.since_ms;
  const std::int64_t end = std::clamp<std::int64_t>(reading_.filter.until_ms, 0, now_ms());
  std::deque<std::unique_ptr<Entry>> last;
  const EntryHandler keep = [&last, count](std::unique_ptr<Entry> entry) {
    last.push_back(std::move(entry));
    if (last.size() > count) last.pop_front();
  };
  bool everything = false;
  for (std::int64_t span = first_look_back_ms;; span *= look_back_growth) {
    reading_.filter.since_ms = everything || span > end ? asked_since : std::max(asked_since, end - span);
    reading_.skipped_old_segments = false;
    rescan_ = true;
    known_.clear();
    chains_.clear();
    last.clear();
    if (Status done = read(keep); !done) return done;
    if (last.size() == count || reading_.filter.since_ms == asked_since) break;
    everything = !reading_.skipped_old_segments;
  }
  reading_.filter.since_ms = asked_since;
  for (auto& entry : last) on_entry(std::move(entry));
  return Done{};
}

}  // namespace sallyport::audit
