#include <gtest/gtest.h>

#include "proxy/base/text.hpp"
#include "proxy/http/chunked.hpp"
#include "proxy/http/http1_parser.hpp"

namespace sallyport::http {
namespace {

std::string post(std::string_view fields) {
  return concat("POST /a HTTP/1.1\r\nHost: h\r\n", fields, "\r\n");
}

bool accepts(const std::string& text) {
  RequestHead head;
  return static_cast<bool>(parse_request(text, 100, head));
}

TEST(Http1Request, LosesItsHopFieldsAndKeepsTheRest) {
  RequestHead head;
  const auto terms = parse_request(
      "PUT http://a.example:81?q HTTP/1.1\r\nHost: b\r\nConnection: close, X-Hop\r\nx_hop: 1\r\nX-Mine:  v \t\r\n"
      "Proxy-Authorization: p\r\nExpect: 100-Continue\r\nContent-Length: 007\r\n\r\n",
      100, head);
  ASSERT_TRUE(terms);
  EXPECT_EQ(concat(head.scheme, " ", head.authority, " ", head.host, " ", head.target), "http a.example:81 b /?q");
  ASSERT_EQ(head.fields.list.size(), 1U);
  EXPECT_EQ(head.fields.list[0].value, "v");
  EXPECT_EQ(head.proxy_authorization, "p");
  EXPECT_EQ(head.body.length, 7U);
  EXPECT_TRUE(terms->expects_continue && !terms->persistent);
}

TEST(Http1Request, RefusesWhatCouldBeReadTwoWays) {
  EXPECT_TRUE(accepts(post("Transfer-Encoding: Chunked\r\n")));
  for (const char* fields :
       {"Transfer-Encoding: gzip\r\n", "Transfer-Encoding: gzip, chunked\r\n", "Transfer-Encoding: chunked;x\r\n",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n",
        "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n", "Transfer-Encoding : chunked\r\n",
        "Content-Length: 5, 5\r\n", "Content-Length: 5\r\nContent-Length: 5\r\n", "Content-Length: +5\r\n",
        "Content-Length: 9223372036854775808\r\n", "Content-Length:\r\n", "Host: h\r\n", "A: b\r\n c\r\n", "A: b\n",
        "A: b\rC: d\r\n", ": b\r\n"}) {
    EXPECT_FALSE(accepts(post(fields))) << fields;
  }
  for (const char* line : {"GET  /a HTTP/1.1", "GET /a HTTP/1.1 ", "GET /a HTTP/1.2", "GET /a", "GET /a#b HTTP/1.1",
                           "GET a HTTP/1.1", "GET /\ta HTTP/1.1", "GET http:///a HTTP/1.1"}) {
    EXPECT_FALSE(accepts(concat(line, "\r\nHost: h\r\n\r\n"))) << line;
  }
  EXPECT_FALSE(accepts("POST /a HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"));
  EXPECT_FALSE(accepts("GET /a HTTP/1.1\r\n\r\n"));
  EXPECT_TRUE(accepts("GET /a HTTP/1.0\r\n\r\n"));
}

TEST(Http1Response, KnowsWhenABodyFollows) {
  const auto follows = [](std::string_view method, std::string_view text) {
    ResponseHead head;
    return parse_response(text, 100, {.method = method}, head) ? (head.body.follows ? "yes" : "no") : "refused";
  };
  EXPECT_STREQ(follows("GET", "HTTP/1.1 200\nContent-Length: 2\nContent-Length: 2\n\n"), "yes");
  EXPECT_STREQ(follows("GET", "HTTP/1.0 200 OK\r\n\r\n"), "yes");
  EXPECT_STREQ(follows("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"), "no");
  EXPECT_STREQ(follows("GET", "HTTP/1.1 304 x\r\nTransfer-Encoding: chunked\r\n\r\n"), "no");
  EXPECT_STREQ(follows("GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\n"), "refused");
  EXPECT_STREQ(follows("GET", "HTTP/1.1 101 x\r\nUpgrade: websocket\r\n\r\n"), "refused");
  EXPECT_STREQ(follows("GET", "HTTP/1.1 099 x\r\n\r\n"), "refused");
}

TEST(Http1Head, EndsAtTheSamePlaceHoweverItArrives) {
  const std::string text = post("A: b\r\n") + "body\r\n\r\n";
  for (std::size_t step = 1; step < text.size(); ++step) {
    std::size_t scanned = 0, end = 0;
    for (std::size_t size = step; end == 0; size += step) end = find_head_end(text.substr(0, size), scanned);
    EXPECT_EQ(end, text.find("body"));
  }
}

// The data, the trailers and what is left over; or how it stopped.
std::string decode(const std::string& text, std::size_t step) {
  ChunkedDecoder decoder(32);
  std::string data;
  std::size_t at = 0;
  while (at < text.size() && !decoder.done() && !decoder.failed()) {
    std::string part = text.substr(at, step);
    const auto [consumed, produced] = decoder.decode(part);
    data += part.substr(0, produced);
    at += consumed;
  }
  return decoder.done()     ? concat(data, "|", decoder.trailers(), "|", text.substr(at))
         : decoder.failed() ? "failed"
                            : "open";
}

TEST(Chunked, GivesOneResultHoweverTheBytesAreSplit) {
  const std::pair<std::string, std::string> cases[] = {
      {"2;a=\"b\"\r\nhi\r\n00A \r\n0123456789\r\n0\r\nT: v\r\n\r\nnext", "hi0123456789|T: v\r\n\r\n|next"},
      {"0\r\n\r\n", "|\r\n|"},
      {"0\r\n\r", "open"},
      {"2\nhi\r\n0\r\n\r\n", "failed"},
      {"2;a\nb\r\nhi\r\n0\r\n\r\n", "failed"},
      {"2\r\nhi\n0\r\n\r\n", "failed"},
      {"2\r\nhit\r\n0\r\n\r\n", "failed"},
      {"0x2\r\nhi\r\n0\r\n\r\n", "failed"},
      {"1 1\r\nh\r\n0\r\n\r\n", "failed"},
      {"\r\n", "failed"},
      {"10000000000000002\r\nhi\r\n", "failed"},
      {"0\r\nT: v\n\r\n", "failed"},
      {"0\r\nT: " + std::string(32, 'v') + "\r\n\r\n", "failed"}};
  for (const auto& [text, expected] : cases) {
    for (std::size_t step = 1; step <= text.size(); ++step) EXPECT_EQ(decode(text, step), expected) << text << step;
  }
  EXPECT_EQ(decode("1;" + std::string(5000, 'x'), 100), "failed");
}

}  // namespace
}  // namespace sallyport::http
