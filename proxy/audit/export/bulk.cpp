// The bulk API of OpenSearch and Elasticsearch.
#include "proxy/audit/export/poster.hpp"
#include "proxy/audit/times.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

using Next = Attempt::Next;

// These have status 400 too, but would be the same for any document.
bool blames_the_index(std::string_view type) {
  return type == "index_closed_exception" || type == "invalid_index_name_exception" || type == "validation_exception";
}

class BulkSink : public Sink {
 public:
  explicit BulkSink(const SinkContext& context) : poster_(context, "ApiKey", "application/x-ndjson") {
    append_json_string(action_, context.destination.index);
  }

  Attempt send(std::span<Outgoing> events) override {
    std::string body;
    for (const Outgoing& event : events) {
      body += concat(action_, R"(,"_id":")", event.id, "\"}}\n", R"({"@timestamp":")", format_time(event.time_ms, true),
                     "\",", std::string_view(event.json).substr(1), "\n");
    }
    const auto answer = poster_.post("/_bulk", body);
    if (!answer) return back_off(answer.error());
    if (!answer->succeeded())
      return answer->failure(answer->status == 413 ? Next::split : Next::back_off, "/error/type");
    const auto* items = value_at(answer->body, "/items");
    if (items == nullptr || !items->is_array() || items->get_array().size() != events.size()) {
      return back_off({"the reply does not list each event of the batch"});
    }
    Attempt attempt;
    for (std::size_t i = 0; i < events.size(); ++i) {
      const boost::json::value& item = items->get_array()[i];
      const std::uint64_t status = number_at(item, "/create/status").value_or(0);
      // An event's id is its document's, so 409 says that an earlier attempt got through.
      if (status / 100 == 2 || status == 409) {
        events[i].fate = Outgoing::Fate::delivered;
        continue;
      }
      const bool hopeless = status == 400 && !blames_the_index(text_at(item, "/create/error/type"));
      if (hopeless) events[i].fate = Outgoing::Fate::rejected;
      if (attempt.next == Next::back_off) continue;
      attempt = Answer{static_cast<long>(status), answer->retry_after, item}.failure(
          hopeless ? Next::go_on : Next::back_off, "/create/error/type");
    }
    return attempt;
  }

 private:
  Poster poster_;
  std::string action_ = R"({"create":{"_index":)";
};

}  // namespace

std::unique_ptr<Sink> make_bulk_sink(const SinkContext& context) {
  return std::make_unique<BulkSink>(context);
}

}  // namespace sallyport::audit
