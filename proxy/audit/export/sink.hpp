// One protocol for delivering events. A sink makes one attempt; the exporter decides when to make the next.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "proxy/audit/ocsf.hpp"
#include "proxy/audit/settings.hpp"
#include "proxy/base/result.hpp"
#include "proxy/vault/secrets.hpp"

namespace sallyport::audit {

struct Outgoing {
  enum class Fate : std::uint8_t { owed, delivered, rejected };

  std::string id, json;
  Kind kind = Kind::http;
  Severity severity = Severity::informational;
  std::int64_t time_ms = 0, logged_ms = 0;
  Fate fate = Fate::owed;
};

struct Attempt {
  enum class Next : std::uint8_t {
    go_on,     // What is still owed may be sent at once.
    back_off,  // The receiver is down, busy or wrongly configured.
    split,     // It objects to some event, or to the size of them all.
  };

  Next next = Next::go_on;
  std::string why;  // Of a failure or rejection.
  std::chrono::seconds retry_after{0};
  std::uint64_t unnamed_rejections = 0;  // Among the events marked as delivered.
};

class Sink {
 public:
  virtual ~Sink() = default;
  // Sets the fate of each event that is settled.
  virtual Attempt send(std::span<Outgoing> events) = 0;
};

// All of it outlives the sink.
struct SinkContext {
  const Destination& destination;
  vault::Secrets& secrets;
  const std::atomic<bool>& cancelled;
};

// None of them connects or opens anything before the first `send`.
std::unique_ptr<Sink> make_splunk_sink(const SinkContext& context);
std::unique_ptr<Sink> make_otlp_sink(const SinkContext& context);
std::unique_ptr<Sink> make_bulk_sink(const SinkContext& context);
std::unique_ptr<Sink> make_syslog_sink(const SinkContext& context);
std::unique_ptr<Sink> make_file_sink(const SinkContext& context);

constexpr std::chrono::seconds longest_send{30};

inline Attempt settle(std::span<Outgoing> events, Outgoing::Fate fate, std::string why = {}) {
  for (Outgoing& event : events) event.fate = fate;
  return {Attempt::Next::go_on, std::move(why)};
}

inline Attempt back_off(const Error& error) {
  return {Attempt::Next::back_off, error.message};
}

// This machine's name in printable ASCII, with no space.
std::string machine_name();

}  // namespace sallyport::audit
