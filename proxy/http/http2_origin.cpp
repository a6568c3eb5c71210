#include "proxy/http/http2_origin.hpp"

#include <algorithm>
#include <array>

#include "proxy/base/text.hpp"

namespace sallyport::http {
namespace {

// HTTP/2 has no phrase, and some HTTP/1 clients lose the status of a reply without one.
std::string_view phrase_for(std::uint16_t status) {
  constexpr std::array<std::string_view, 5> classes{"Informational", "OK", "Redirection", "Client Error",
                                                    "Server Error"};
  return classes[std::clamp(status / 100, 1, 5) - 1];
}

}  // namespace

void Http2Origin::send_head(const RequestHead& head) {
  asked_for_head_ = head.method == "HEAD";
  const std::array<Field, 5> first{{{":method", head.method},
                                    {":scheme", head.scheme},
                                    {":authority", head.authority},
                                    {":path", head.target},
                                    {"te", "trailers"}}};
  stream_.send_block(std::span(first).first(head.accepts_trailers ? 5 : 4), head.fields, head.body, false);
}

Task<Outcome<ResponseHead>> Http2Origin::read_head() {
  auto block = co_await stream_.read_block();
  if (!block) co_return stream_.failure();
  if (block->too_large) co_return Failure{Reason::upstream_failed, "the origin's response has too large a head"};
  ResponseHead head;
  head.fields = std::move(block->fields);
  // nghttp2 has checked that :status comes first, alone, has three digits and is not 101.
  head.status = static_cast<std::uint16_t>(parse_decimal(head.fields.list.at(0).value).value_or(0));
  if (head.status < 100) co_return Failure{Reason::upstream_failed, "the origin's response has no valid status"};
  head.phrase = phrase_for(head.status);
  head.fields.list.erase(head.fields.list.begin());
  const HopFields hop = take_hop_fields(head.fields);
  if (head.status >= 200 && head.status != 204) {
    head.body = {!block->ends_stream && !asked_for_head_ && head.status != 304, hop.length};
  }
  co_return head;
}

}  // namespace sallyport::http
