#include "proxy/gateway/recorder.hpp"

#include <array>

#include "proxy/base/log.hpp"
#include "proxy/net/share.hpp"
#include "proxy/session/token.hpp"

namespace sallyport::gateway {

void Recorder::write(audit::Event event, bool as_intent) {
  const std::array texts{&event.host,    &event.method, &event.path, &event.account,
                         &event.message, &event.refs,   &event.tool};
  std::array<std::string, texts.size()> storage;
  for (std::size_t i = 0; i < texts.size(); ++i) *texts[i] = session::without_tokens(*texts[i], storage[i]);
  if (as_intent) {
    writer_->intend(event);
  } else {
    writer_->record(event);
    if (services_.observer) services_.observer(event);
  }
  flush_soon();
}

void Recorder::flush() {
  const Status written = writer_->flush();
  if (!written && healthy_)
    log::error("requests are refused until the journal can be written: " + written.error().message);
  if (written && !healthy_) log::warn("the journal can be written again");
  healthy_ = static_cast<bool>(written);
  ++flushes_;
  if (!written) last_failed_flush_ = flushes_;
}

void Recorder::flush_soon() {
  if (std::exchange(flush_posted_, true)) return;
  loop_.at_turn_end([this] {
    flush_posted_ = false;
    if (writer_->pending()) flush();
  });
}

// The session's other woken requests add their intents first, and one write takes them all.
net::Task<bool> Recorder::intend(audit::Event& event) {
  event.id = writer_->next_id();
  write(event, true);
  const std::uint64_t before = flushes_;
  co_await net::go_to_the_back();
  if (flushes_ == before) flush();
  co_return last_failed_flush_ <= before;
}

void Recorder::conclude(const audit::Event& event) {
  write(event, false);
}

audit::EventId Recorder::record(audit::Event event, const std::shared_ptr<const Terms>& terms) {
  if (event.action == audit::Action::denied) {
    Flood& flood = floods_[{terms ? terms->facts.serial : 0, event.kind, event.reason}];
    if (++flood.seen == services_.limits.denials_per_second + 1) {
      flood.terms = terms;
      flood.summary = {writer_->next_id(), event.kind,    event.action, event.reason,
                       event.time_ms,      event.session, event.client};
      flood.summary.status = event.status;
      flood.summary.message = "denials that came too fast to record singly";
    }
    if (flood.seen > services_.limits.denials_per_second) return flood.summary.id;
  }
  event.id = writer_->next_id();
  write(event, false);
  return event.id;
}

void Recorder::sum_up() {
  for (auto& [key, flood] : floods_) {
    if (flood.seen <= services_.limits.denials_per_second) continue;
    flood.summary.count = flood.seen - services_.limits.denials_per_second;
    write(flood.summary, false);
  }
  floods_.clear();
}

void Recorder::sweep(net::Instant now) {
  if (now >= second_ends_) {
    sum_up();
    second_ends_ = now + std::chrono::seconds(1);
  }
  if (writer_->pending()) flush_soon();
}

}  // namespace sallyport::gateway
