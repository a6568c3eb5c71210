#include "proxy/http/http1_origin.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::http {
namespace {

bool usually_has_body(std::string_view method) {
  return method == "POST" || method == "PUT" || method == "PATCH";
}

}  // namespace

void Http1Origin::send_head(const RequestHead& head) {
  request_ = &head;
  const bool tunnel = head.method == "CONNECT";
  if (head.fields.has_secrets() || parent_login_ != nullptr) stream_.carry_secrets();
  stream_.write(head.method);
  stream_.write(parent_login_ != nullptr && !tunnel ? " http://" : " ");
  if (parent_login_ != nullptr) stream_.write(head.authority);
  stream_.write(head.target);
  stream_.write(" HTTP/1.1\r\nHost: ");
  stream_.write(head.authority);
  stream_.write("\r\n");
  if (parent_login_ != nullptr && !parent_login_->empty()) {
    stream_.write("Proxy-Authorization: ");
    stream_.write(parent_login_->reveal());
    stream_.write("\r\n");
  }
  writer_.write_fields(head.fields);

  // An origin that ignores an unusual body would read it as a request that nobody judged.
  single_use_ = head.body.follows && !usually_has_body(head.method);
  if (head.websocket) {
    stream_.write("Connection: Upgrade\r\nUpgrade: websocket\r\n");
  } else if (head.accepts_trailers) {
    stream_.write(single_use_ ? "TE: trailers\r\nConnection: close, TE\r\n" : "TE: trailers\r\nConnection: TE\r\n");
  } else if (single_use_) {
    stream_.write("Connection: close\r\n");
  }
  Body body = head.body;
  if (!body.follows && usually_has_body(head.method)) body.length = 0;
  writer_.begin(body, true);
}

Task<Outcome<ResponseHead>> Http1Origin::read_head() {
  net::Buffer& input = stream_.input();
  std::size_t scanned = 0;
  std::size_t size = 0;
  while ((size = find_head_end(input.view().substr(0, limits_.head_size), scanned)) == 0) {
    if (input.size() >= limits_.head_size) {
      co_return Failure{Reason::upstream_failed, "the origin's response has too large a head"};
    }
    const net::Io io = co_await stream_.fill();
    if (io != net::Io::ok) {
      const auto retry = may_be_stale_ && input.empty() ? Failure::Retry::if_idempotent : Failure::Retry::never;
      co_return Failure{Reason::upstream_failed, "the origin closed the connection before it answered", 0, retry};
    }
  }
  may_be_stale_ = false;
  ResponseHead head;
  const auto terms = parse_response(input.view().substr(0, size), limits_.response_fields, *request_, head);
  if (!terms) co_return terms.error();
  input.consume(size);
  if (head.status == 407 && parent_login_ != nullptr) {
    co_return Failure{Reason::upstream_failed, "the parent proxy refused the gateway's login"};
  }
  if (head.is_interim()) co_return head;
  terms_ = *terms;
  // An origin that turns a request away may leave its body unread, with the same risk as above.
  if (request_->body.follows && head.status >= 300) single_use_ = true;
  reader_.begin(head.body, terms_.chunked);
  if (head.status == 101) {
    reader_.begin_raw();
    writer_.begin_raw();
  }
  co_return head;
}

net::Limits::Duration Http1Origin::reusable_for() const {
  if (single_use_ || !terms_.persistent || !writer_.done() || !reader_.done() || !stream_.input().empty()) return {};
  if (!terms_.idle_seconds) return limits_.idle_origin_timeout;
  // Stop well before the origin does, so that a request does not meet its close.
  const net::Limits::Duration offered(std::min<std::uint64_t>(*terms_.idle_seconds, 3600) * 750);
  return std::min(limits_.idle_origin_timeout, offered);
}

}  // namespace sallyport::http
