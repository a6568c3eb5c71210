#include "proxy/audit/chain_reader.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

Event as_aborted(Event event) {
  event.reason = Reason::aborted;
  event.message = "The gateway ended before it recorded the outcome; the origin may have received this.";
  return event;
}

}  // namespace

ChainReader::ChainReader(Reading& reading, std::uint64_t chain, bool in_index)
    : reading_(reading), chain_(chain), stray_(!in_index) {}

void ChainReader::report(std::string_view what) const {
  reading_.on_fault(concat("the chain ", printable(reading_.layout.chain_folder(chain_)), " ", what));
}

SegmentReader ChainReader::reader_of(std::uint32_t number) {
  return {reading_.layout.segment_file(chain_, number), sealer_ ? &*sealer_ : nullptr, reading_.on_fault};
}

void ChainReader::resume(Position position, std::string_view open_intents) {
  resume_at_ = position;
  segment_number_ = std::max<std::uint32_t>(position.segment, 1) - 1;
  while (const auto record = take_record(open_intents)) take_in(record->type, record->fields, {});
  for (auto& [number, intent] : intents_) intent.logged_ms = decode_event(intent.fields)->event.time_ms;
}

Position ChainReader::position() const {
  return segment_ ? std::max(resume_at_, {segment_number_, segment_->offset()}) : resume_at_;
}

std::string ChainReader::open_intents() const {
  std::string records;
  for (const auto& [number, intent] : intents_) {
    Event event = decode_event(intent.fields)->event;
    event.session = intent.session.get();
    if (intent.session) append_session(records, *intent.session);
    append_event(records, RecordType::intent, event);
  }
  return records;
}

Status ChainReader::begin_pass(const IndexedChain& entry) {
  checkpoint_at_ = entry.checkpoint ? entry.checkpoint->at : Position{};
  if (segment_number_ < entry.first_segment) {
    segment_.reset();
    segment_number_ = entry.first_segment - 1;
  }
  // Asked before anything is read, or an outcome written in between would be missed.
  ended_ = !reading_.layout.has_writer(chain_);
  // A live chain may have entered the index since we read that.
  stray_ = stray_ && ended_;
  if (!sealer_ && !reading_.key.empty()) sealer_.emplace(reading_.key, chain_);
  const auto numbers = reading_.layout.list_segments(chain_);
  if (!numbers) return numbers.error();
  if (numbers->empty() && ended_) {
    if (!stray_) report("is missing");
    segment_.reset();
  }
  segments_ahead_.assign(numbers->rbegin(), numbers->rend());
  std::erase_if(segments_ahead_, [this](std::uint32_t number) { return number <= segment_number_; });
  return segment_ ? segment_->catch_up() : skip_old_segments();
}

// No event in a segment began after the next segment was made.
Status ChainReader::skip_old_segments() {
  while (reading_.filter.since_ms != INT64_MIN && segments_ahead_.size() > 1) {
    const auto next = reader_of(segments_ahead_[segments_ahead_.size() - 2]).read_header();
    if (!next) return next.error();
    if (!*next || (*next)->time_ms >= reading_.filter.since_ms) break;
    segment_number_ = segments_ahead_.back();
    segments_ahead_.pop_back();
    reading_.skipped_old_segments = true;
  }
  return Done{};
}

Status ChainReader::open_next_segment() {
  const std::uint32_t number = segments_ahead_.back();
  segments_ahead_.pop_back();
  SegmentReader next = reader_of(number);
  const auto header = next.read_header();
  if (!header) return header.error();
  if (number != segment_number_ + 1) {
    report(concat("lacks segment ", std::to_string(segment_number_ + 1)));
  } else if (segment_ && (!segment_->exhausted() || (*header && (*header)->previous != segment_->last_seal()))) {
    segment_->report("was cut short");
  }
  if (*header && (*header)->number != number) next.report("is out of its place");
  segment_ = std::move(next);
  segment_number_ = number;
  sessions_.clear();
  return Done{};
}

// A kill leaves a torn end too, but only past the checkpoint.
void ChainReader::check_end() {
  if (!segment_ || Position{segment_number_, segment_->offset()} >= checkpoint_at_) return;
  if (segment_number_ == checkpoint_at_.segment) return segment_->report("was cut short");
  report(concat("lacks segment ", std::to_string(segment_number_ + 1)));
}

Result<std::optional<std::int64_t>> ChainReader::advance() {
  for (;;) {
    if (segment_) {
      const auto batch = segment_->next();
      if (!batch) return batch.error();
      if (*batch) {
        if (std::exchange(stray_, false)) report("is not in the index");
        batch_ = **batch;
        if (Position{segment_number_, segment_->offset()} > resume_at_) return batch_.time_ms;
        deliver({});  // Its events were delivered before, but later ones need its sessions.
        continue;
      }
    }
    if (segments_ahead_.empty()) {
      check_end();
      return std::nullopt;
    }
    if (const Status opened = open_next_segment(); !opened) return opened.error();
  }
}

void ChainReader::deliver(const EntryHandler& on_entry) {
  while (!batch_.records.empty()) {
    const auto record = take_record(batch_.records);
    if (!record || !take_in(record->type, record->fields, on_entry)) return segment_->report("has a malformed record");
  }
}

bool ChainReader::take_in(RecordType type, std::string_view fields, const EntryHandler& on_entry) {
  if (type == RecordType::session) {
    const auto session = decode_session(fields);
    if (session) sessions_[session->serial] = std::make_shared<const SessionFacts>(*session);
    return session.has_value();
  }
  if (type != RecordType::intent && type != RecordType::event) return true;
  const auto stored = decode_event(fields);
  if (!stored) return false;
  static const std::shared_ptr<const SessionFacts> unknown;
  const auto found = stored->session_serial ? sessions_.find(*stored->session_serial) : sessions_.end();
  const auto& session = found == sessions_.end() ? unknown : found->second;
  if (type == RecordType::intent) {
    // An intent is kept only if it would match as an aborted event. A tail widens its times later, so not by those.
    Event aborted = as_aborted(stored->event);
    aborted.id.chain = chain_;
    aborted.session = session.get();
    aborted.time_ms = std::max(aborted.time_ms, reading_.filter.since_ms);
    if (!reading_.filter.matches(aborted)) return true;
    intents_.insert_or_assign(stored->event.id.number, Intent{std::string(fields), batch_.time_ms, session});
  } else {
    intents_.erase(stored->event.id.number);
    offer(stored->event, fields, batch_.time_ms, session, on_entry);
  }
  return true;
}

void ChainReader::offer(Event event, std::string_view fields, std::int64_t logged_ms,
                        const std::shared_ptr<const SessionFacts>& session, const EntryHandler& on_entry) const {
  event.id.chain = chain_;
  event.session = session.get();
  if (!on_entry || !reading_.filter.matches(event)) return;
  auto entry = std::make_unique<Entry>(Entry{{}, logged_ms, session, {fields.begin(), fields.end()}});
  // Decoded again, so that it borrows from the copy.
  entry->event = decode_event({entry->fields.data(), entry->fields.size()})->event;
  if (entry->event.reason != event.reason) entry->event = as_aborted(entry->event);
  entry->event.id = event.id;
  entry->event.session = event.session;
  on_entry(std::move(entry));
}

bool ChainReader::end_pass(const EntryHandler& on_entry) {
  if (segment_) segment_->release_memory();
  if (!ended_) return false;
  for (const auto& [number, intent] : intents_) {
    offer(as_aborted(decode_event(intent.fields)->event), intent.fields, intent.logged_ms, intent.session, on_entry);
  }
  intents_.clear();
  return true;
}

}  // namespace sallyport::audit
