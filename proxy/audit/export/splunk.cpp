// Splunk's HTTP Event Collector.
#include <thread>

#include "proxy/audit/export/poster.hpp"
#include "proxy/base/crypto.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

using Next = Attempt::Next;

constexpr std::chrono::milliseconds nap{50}, first_ack_wait{100}, longest_ack_wait{5000};
constexpr std::chrono::minutes longest_unacknowledged{5};

std::string random_guid() {
  std::string guid = hex_encode(random_bytes(16));
  for (const std::size_t at : {20, 16, 12, 8}) guid.insert(at, 1, '-');
  return guid;
}

// The other codes under status 400 are about the token, index or channel.
bool blames_an_event(std::uint64_t code) {
  return code == 5 || code == 6 || code == 12 || code == 13 || code == 15;
}

class SplunkSink : public Sink {
 public:
  explicit SplunkSink(const SinkContext& context) : poster_(context, "Splunk", "application/json") {
    append_json_string(envelope_, machine_name());
    if (context.destination.index.empty()) return;
    envelope_ += R"(,"index":)";
    append_json_string(envelope_, context.destination.index);
  }

  Attempt send(std::span<Outgoing> events) override {
    std::string body;
    for (const Outgoing& event : events) {
      body +=
          concat(R"({"time":)", std::to_string(event.time_ms / 1000), ".",
                 std::to_string(1000 + event.time_ms % 1000).substr(1), envelope_, R"(,"event":)", event.json, "}\n");
    }
    const auto answer = post("/event", body);
    if (!answer) return back_off(answer.error());
    const auto code = number_at(answer->body, "/code");
    if (answer->succeeded() && code) {
      const Status indexed = poster_.context().destination.acknowledged ? await_indexing(*answer) : Done{};
      return indexed ? settle(events, Outgoing::Fate::delivered) : back_off(indexed.error());
    }
    if (answer->status == 413) return answer->failure(Next::split);
    if (answer->status != 400 || !code || !blames_an_event(*code)) return answer->failure(Next::back_off, "/code");
    const auto culprit = number_at(answer->body, "/invalid-event-number");
    if (!culprit || *culprit >= events.size()) return answer->failure(Next::split, "/code");
    // Nothing acknowledges those before it, so they go again.
    events[*culprit].fate = Outgoing::Fate::rejected;
    return answer->failure(Next::go_on, "/code");
  }

 private:
  Result<Answer> post(std::string_view endpoint, std::string_view body) {
    return poster_.post(concat("/services/collector", endpoint), body, {{"X-Splunk-Request-Channel", channel_}});
  }

  Status await_indexing(const Answer& accepted) {
    const auto number = number_at(accepted.body, "/ackId");
    if (!number) return Error{"'ack' is set, but the token has indexer acknowledgement turned off"};
    const std::string id = std::to_string(*number);
    const auto deadline = std::chrono::steady_clock::now() + longest_unacknowledged;
    for (auto wait = first_ack_wait; std::chrono::steady_clock::now() < deadline;
         wait = std::min(2 * wait, longest_ack_wait)) {
      for (auto left = wait; left.count() > 0 && !poster_.context().cancelled; left -= nap)
        std::this_thread::sleep_for(nap);
      const auto answer = post("/ack", concat(R"({"acks":[)", id, "]}"));
      if (!answer) return answer.error();
      if (!answer->succeeded()) return Error{answer->failure(Next::back_off, "/code").why};
      const auto* indexed = value_at(answer->body, "/acks/" + id);
      if (indexed != nullptr && indexed->is_bool() && indexed->get_bool()) return Done{};
      if (poster_.context().cancelled) break;
    }
    return Error{"the indexer has not acknowledged a batch"};
  }

  Poster poster_;
  const std::string channel_ = random_guid();
  std::string envelope_ = R"(,"source":"sallyport","sourcetype":"sallyport:ocsf","host":)";
};

}  // namespace

std::unique_ptr<Sink> make_splunk_sink(const SinkContext& context) {
  return std::make_unique<SplunkSink>(context);
}

}  // namespace sallyport::audit
