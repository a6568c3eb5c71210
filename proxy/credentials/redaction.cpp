#include "proxy/credentials/redaction.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::credentials {
namespace {

// A compressed body of a declared length up to this is searched whole before its head is sent.
constexpr std::size_t most_searched_first = std::size_t{256} * 1024;

std::optional<Compression> compression_named(std::string_view name) {
  if (iequals(name, "gzip") || iequals(name, "x-gzip")) return Compression::gzip;
  return iequals(name, "deflate") ? std::optional(Compression::deflate) : std::nullopt;
}

std::string_view without_parameters(std::string_view item) {
  return trim(take_until(item, ';'));
}

std::string readable_offers(std::string_view offers) {
  std::string kept;
  while (!offers.empty()) {
    const std::string_view offer = trim(take_until(offers, ','));
    const std::string_view name = without_parameters(offer);
    if (compression_named(name) || iequals(name, "identity")) kept.append(kept.empty() ? "" : ", ").append(offer);
  }
  return kept.empty() ? "identity" : kept;
}

bool offers_compression(const http::RequestHead& request) {
  const std::string_view* offers = request.fields.find("accept-encoding");
  return offers != nullptr && *offers != "identity";
}

Outcome<std::optional<Compression>> compression_of(const http::ResponseHead& head) {
  std::optional<Compression> kind;
  for (const http::Field& field : head.fields.list) {
    if (!iequals(field.name, "content-encoding")) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      const std::string_view name = trim(take_until(rest, ','));
      // Some object stores repeat the aws-chunked of an upload, though they have taken it off.
      if (name.empty() || iequals(name, "identity") || iequals(name, "aws-chunked")) continue;
      if (kind || !compression_named(name)) {
        return Failure{Reason::upstream_failed,
                       "the origin's reply has a content encoding that cannot be searched for the secret; "
                       "`redact: false` on the credential lets it pass"};
      }
      kind = compression_named(name);
    }
  }
  return kind;
}

std::optional<Messages> messages_of(const http::ResponseHead& head) {
  if (head.status == 101) return Messages::websocket;
  const std::string_view* field = head.fields.find("content-type");
  if (field == nullptr || head.body.length) return std::nullopt;
  const std::string_view type = without_parameters(*field);
  if (iequals(type, "application/grpc") || istarts_with(type, "application/grpc+")) return Messages::grpc;
  return iequals(type, "application/vnd.amazon.eventstream") ? std::optional(Messages::aws_events) : std::nullopt;
}

// Such a part of a compressed file cannot be expanded alone.
bool starts_midway(const http::ResponseHead& head) {
  if (head.status != 206) return false;
  const std::string_view* range = head.fields.find("content-range");
  return range == nullptr || !istarts_with(*range, "bytes 0-");
}

}  // namespace

void offer_readable_encodings(http::RequestHead& request) {
  http::Fields& fields = request.fields;
  if (request.websocket) fields.remove("sec-websocket-extensions");
  for (http::Field& field : fields.list) {
    if (http::same_name(field.name, "grpc-accept-encoding")) field.value = "identity";
    if (!http::same_name(field.name, "accept-encoding")) continue;
    // An origin that compressed first could otherwise be read in parts that cannot be expanded.
    field.value = fields.find("range") != nullptr ? "identity" : fields.keep(readable_offers(field.value));
  }
}

void Redaction::clean(http::ResponseHead& head) {
  head.phrase = watch.masked(head.phrase, head.fields, "head");
  watch.mask(head.fields, "head");
}

Task<Outcome<http::Source*>> Redaction::open_small(Compression kind, http::ResponseHead& head, http::Source& body) {
  whole_ = std::make_unique<WholeBody>();
  const auto filled = co_await whole_->fill(body, most_searched_first);
  if (!filled) co_return filled.error();
  if (!*filled) co_return Failure{Reason::upstream_failed, "the origin's reply is longer than it says"};
  stage_ = checking_stage(kind, *whole_, watch);
  const auto checked = co_await stage_->read();
  stage_.reset();
  if (checked) co_return whole_.get();
  // A fault that is not a secret stops this stage too.
  head.body.length.reset();
  stage_ = recoding_stage(kind, *whole_, watch);
  co_return stage_.get();
}

Task<Outcome<http::Source*>> Redaction::open(const http::RequestHead& request, http::ResponseHead& head,
                                             http::Source& body) {
  if (!head.body.follows) co_return &body;
  const auto compression = compression_of(head);
  if (!compression) co_return compression.error();
  if (!*compression || starts_midway(head)) {
    const auto messages = messages_of(head);
    if (!messages) co_return &plain_.emplace(body, watch);
    stage_ = message_stage(*messages, body, watch);
    co_return stage_.get();
  }
  if (head.body.length && *head.body.length <= most_searched_first) {
    auto opened = co_await open_small(**compression, head, body);
    co_return opened;
  }
  // With a length, or unasked, it is most likely a stored file, whose bytes matter.
  const bool stored = head.body.length || !offers_compression(request);
  stage_ = stored ? checking_stage(**compression, body, watch) : recoding_stage(**compression, body, watch);
  co_return stage_.get();
}

}  // namespace sallyport::credentials
