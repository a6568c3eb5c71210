// OpenTelemetry logs, as JSON over HTTP.
#include "proxy/audit/export/poster.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

using Next = Attempt::Next;

std::string attribute(std::string_view key, std::string_view value) {
  std::string text = concat(R"({"key":")", key, R"(","value":{"stringValue":)");
  append_json_string(text, value);
  return text + "}}";
}

std::string_view severity_fields(Severity severity) {
  if (severity == Severity::high) return R"("severityNumber":17,"severityText":"ERROR")";
  if (severity == Severity::low) return R"("severityNumber":13,"severityText":"WARN")";
  return R"("severityNumber":9,"severityText":"INFO")";
}

void append_record(std::string& out, const Outgoing& event) {
  out += concat(R"({"timeUnixNano":")", std::to_string(event.time_ms), R"(000000","observedTimeUnixNano":")",
                std::to_string(event.logged_ms), R"(000000",)", severity_fields(event.severity), R"(,"attributes":[)",
                attribute("log.record.uid", event.id), R"(],"body":{"stringValue":)");
  append_json_string(out, event.json);
  out += "}},";
}

class OtlpSink : public Sink {
 public:
  explicit OtlpSink(const SinkContext& context) : poster_(context, "Bearer", "application/json") {}

  Attempt send(std::span<Outgoing> events) override {
    std::string body = opening_;
    for (const Outgoing& event : events) append_record(body, event);
    body.pop_back();
    body += "]}]}]}";
    const auto answer = poster_.post("/v1/logs", body);
    if (!answer) return back_off(answer.error());
    if (answer->succeeded()) {
      Attempt accepted = settle(events, Outgoing::Fate::delivered, "the receiver took only part of a batch");
      accepted.unnamed_rejections = number_at(answer->body, "/partialSuccess/rejectedLogRecords").value_or(0);
      return accepted;
    }
    const long status = answer->status;
    if (status == 400 || status == 413) return answer->failure(Next::split);
    // The protocol retries only 429, 502, 503 and 504. But a redirect or another 4xx speaks of the address or the
    // login, not of the events, and a wrong token must not cost the trail.
    if (status < 500 || (status >= 502 && status <= 504)) return answer->failure(Next::back_off);
    return settle(events, Outgoing::Fate::rejected, answer->failure(Next::go_on).why);
  }

 private:
  Poster poster_;
  const std::string opening_ = concat(
      R"({"resourceLogs":[{"resource":{"attributes":[)", attribute("service.name", "sallyport"), ",",
      attribute("host.name", machine_name()), R"(]},"scopeLogs":[{"scope":{"name":"sallyport.audit"},"logRecords":[)");
};

}  // namespace

std::unique_ptr<Sink> make_otlp_sink(const SinkContext& context) {
  return std::make_unique<OtlpSink>(context);
}

}  // namespace sallyport::audit
