#include "proxy/audit/export/exporter.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "proxy/base/crypto.hpp"
#include "proxy/base/log.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using Fate = Outgoing::Fate;

constexpr milliseconds poll_interval = 250ms, save_interval = 1s, complaint_interval = 60s;
constexpr milliseconds first_back_off = 250ms, longest_back_off = 15s, longest_retry_after = 300s;
constexpr std::size_t remembered_complaints = 16;

// From half of it to all, so that gateways that failed together do not return together.
milliseconds with_jitter(milliseconds wait) {
  return wait / 2 + wait * static_cast<unsigned char>(random_bytes(1).front()) / 512;
}

std::unique_ptr<Sink> make_sink(const SinkContext& context) {
  constexpr std::array makers{make_splunk_sink, make_syslog_sink, make_otlp_sink, make_bulk_sink, make_file_sink};
  return makers.at(static_cast<std::size_t>(context.destination.type))(context);
}

}  // namespace

std::string machine_name() {
  std::array<char, 256> bytes{};
  gethostname(bytes.data(), bytes.size() - 1);
  std::string name(bytes.data());
  std::erase_if(name, [](char c) { return c <= ' ' || c > '~'; });
  return name.empty() ? "-" : name;
}

Exporter::Exporter(const Layout& layout, const Secret& key, Destination destination, vault::Secrets& secrets)
    : key_(key), destination_(std::move(destination)), index_(layout, key) {
  sink_ = make_sink({destination_, secrets, pacer_.cancelled()});
}

void Exporter::start() {
  pacer_.start([this] { run(); });
}

void Exporter::complain(const std::string& message) {
  const auto now = Pacer::Clock::now();
  std::erase_if(complaints_, [now](const auto& each) { return now - each.second > complaint_interval; });
  if (complaints_.size() < remembered_complaints && complaints_.emplace(message, now).second) {
    log::warn(concat("exporter '", destination_.name, "': ", message));
  }
}

Result<bool> Exporter::take_over() {
  if (feed_) return true;
  const Layout& layout = index_.layout();
  if (const Status made = make_private_folder(layout.export_folder()); !made) return made.error();
  const std::string path = concat(layout.export_folder(), "/", destination_.name, ".lock");
  UniqueFd lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? Result<bool>(false) : system_error("cannot lock " + printable(path));
  }
  const std::string cursor_file = layout.cursor_file(destination_.name);
  auto cursor = Cursor::load(cursor_file);
  if (!cursor) return cursor.error();
  // From now on the retention of every process knows of this exporter.
  if (is_missing(cursor_file)) {
    if (const Status saved = cursor->save(cursor_file); !saved) complain(saved.error().message);
  }
  lock_ = std::move(lock);
  synced_ordinal_ = cursor->begun;
  rejected_in_all_ = cursor->rejected;
  feed_.emplace(index_, key_, *std::move(cursor), destination_.max_event_size, [this](const std::string& fault) {
    met_damage_ = true;
    complain(fault);
  });
  return true;
}

void Exporter::run() {
  for (wait_ = poll_interval;;) {
    const bool finishing = !pacer_.sleep(std::exchange(wait_, poll_interval));
    const auto ours = take_over();
    if (!ours) complain(ours.error().message);
    const bool delivered = feed_ && deliver_round();
    save(finishing);
    if (!finishing) continue;
    if (!feed_) return;
    if (!delivered)
      return complain("events are still owed; the next gateway or `sallyport audit export` delivers them");
    feed_.reset();
    lock_.reset();
    // A process that ended meanwhile found the lock taken, and has left its chains to us.
    if (const auto changed = index_.refresh(); !changed || !*changed || pacer_.cancelled()) return;
  }
}

bool Exporter::deliver_round() {
  // A round that a failure interrupted has passed chains that have grown since, so a whole one follows it.
  for (int rounds = queue_.empty() ? 1 : 2;;) {
    if (!deliver_queue()) return false;
    if (feed_->take_moved()) unsaved_ = feed_->cursor();
    save(false);
    if (rounds == 0) return true;
    if (pacer_.cancelled()) return false;
    const auto finished = feed_->fill(queue_);
    if (!finished) {
      complain(finished.error().message);
      return false;
    }
    if (*finished) --rounds;
  }
}

bool Exporter::deliver_queue() {
  while (!queue_.empty()) {
    std::size_t count = 1;
    for (std::size_t bytes = queue_.front().json.size(); count < std::min(queue_.size(), most_at_once_); ++count) {
      bytes += queue_[count].json.size();
      if (bytes > Feed::batch_bytes) break;
    }
    const std::span events(queue_.data(), count);
    Attempt attempt = pacer_.cancelled() ? back_off({}) : sink_->send(events);
    if (attempt.next == Attempt::Next::split && count == 1) attempt = settle(events, Fate::rejected, attempt.why);
    tally(events, attempt);
    std::erase_if(queue_, [](const Outgoing& event) { return event.fate != Fate::owed; });
    if (attempt.next == Attempt::Next::back_off) {
      if (pacer_.cancelled()) return false;
      ++counts_.failures;
      complain("cannot deliver: " + attempt.why);
      back_off_ = std::clamp(2 * back_off_, first_back_off, longest_back_off);
      wait_ = std::max(with_jitter(back_off_), std::min<milliseconds>(attempt.retry_after, longest_retry_after));
      return false;
    }
    if (std::exchange(back_off_, 0ms) != 0ms) log::info(concat("exporter '", destination_.name, "' delivers again"));
    most_at_once_ = attempt.next == Attempt::Next::split ? count / 2 : std::min(2 * most_at_once_, Feed::batch_events);
  }
  return true;
}

void Exporter::tally(std::span<const Outgoing> events, const Attempt& attempt) {
  const auto delivered = static_cast<std::uint64_t>(std::ranges::count(events, Fate::delivered, &Outgoing::fate));
  const std::uint64_t unnamed = std::min(attempt.unnamed_rejections, delivered);
  const std::uint64_t rejected = unnamed + std::ranges::count(events, Fate::rejected, &Outgoing::fate);
  counts_.delivered += delivered - unnamed;
  counts_.rejected += rejected;
  rejected_in_all_ += rejected;
  if (rejected == 0) return;
  const auto named = std::ranges::find(events, Fate::rejected, &Outgoing::fate);
  complain(concat("rejected: ", std::to_string(rejected), named != events.end() ? ", first " + named->id : "", ": ",
                  attempt.why));
}

void Exporter::save(bool at_once) {
  if (!unsaved_ || (!at_once && Pacer::Clock::now() < next_save_)) return;
  next_save_ = Pacer::Clock::now() + save_interval;
  // After a power cut, the cursor must not know of chains that the index has lost.
  if (std::exchange(synced_ordinal_, unsaved_->begun) != unsaved_->begun) index_.sync();
  unsaved_->rejected = rejected_in_all_;
  const Status saved = unsaved_->save(index_.layout().cursor_file(destination_.name));
  if (saved) return unsaved_.reset();
  complain(saved.error().message);
}

}  // namespace sallyport::audit
