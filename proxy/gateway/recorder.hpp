// A worker's way into the journal: one write for each turn of the loop, no token in any event, and floods summed up.
#pragma once

#include <map>
#include <tuple>

#include "proxy/gateway/services.hpp"

namespace sallyport::gateway {

class Recorder {
 public:
  Recorder(const Services& services, net::Loop& loop, std::unique_ptr<audit::Writer> writer)
      : services_(services), loop_(loop), writer_(std::move(writer)) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() { sum_up(); }

  // Gives `event` its id. True once the intent has reached the kernel; false if it cannot.
  net::Task<bool> intend(audit::Event& event);
  // Ends an intent.
  void conclude(const audit::Event& event);
  // For an event with no intent. The id is its own, or that of the summary that counts it. `terms` may be null.
  audit::EventId record(audit::Event event, const std::shared_ptr<const Terms>& terms);
  void sweep(net::Instant now);

 private:
  // Counted apart for each reason, so that a flood of one cannot hide another.
  using FloodKey = std::tuple<std::uint64_t, audit::Kind, Reason>;
  struct Flood {
    std::size_t seen = 0;
    audit::Event summary;
    std::shared_ptr<const Terms> terms;
  };

  void write(audit::Event event, bool as_intent);
  void flush();
  void flush_soon();
  void sum_up();

  const Services& services_;
  net::Loop& loop_;
  std::unique_ptr<audit::Writer> writer_;
  bool flush_posted_ = false;
  bool healthy_ = true;
  std::uint64_t flushes_ = 0, last_failed_flush_ = 0;
  std::map<FloodKey, Flood> floods_;
  net::Instant second_ends_;
};

}  // namespace sallyport::gateway
