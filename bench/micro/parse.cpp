// Finding and parsing one HTTP/1.1 head, as an API client and its origin write them.
#include <benchmark/benchmark.h>

#include "proxy/http/http1_parser.hpp"

namespace sallyport::http {
namespace {

constexpr std::size_t most_fields = 100;

constexpr std::string_view request_text =
    "POST /v1/projects/acme/items?page=2 HTTP/1.1\r\n"
    "Host: api.example.com\r\n"
    "User-Agent: python-requests/2.28.1\r\n"
    "Accept-Encoding: gzip, deflate\r\n"
    "Accept: application/json\r\n"
    "Connection: keep-alive\r\n"
    "Authorization: Bearer sp_0123456789abcdefghijklmnopqrstuvwxyzABCD\r\n"
    "Content-Type: application/json\r\n"
    "Content-Length: 512\r\n\r\n";

constexpr std::string_view response_text =
    "HTTP/1.1 200 OK\r\n"
    "Server: nginx\r\n"
    "Date: Mon, 02 Jan 2006 15:04:05 GMT\r\n"
    "Content-Type: application/json; charset=utf-8\r\n"
    "Content-Length: 1024\r\n"
    "Connection: keep-alive\r\n"
    "Cache-Control: private, max-age=60\r\n"
    "ETag: \"5d41402abc4b2a76b9719d911017c592\"\r\n"
    "Strict-Transport-Security: max-age=31536000; includeSubDomains\r\n\r\n";

std::string_view head_of(std::string_view bytes) {
  std::size_t scanned = 0;
  return bytes.substr(0, find_head_end(bytes, scanned));
}

void parse_request_head(benchmark::State& state) {
  for (auto _ : state) {
    RequestHead head;
    if (!parse_request(head_of(request_text), most_fields, head) || head.body.length != 512) {
      state.SkipWithError("the request is misread");
      break;
    }
  }
  state.SetBytesProcessed(state.iterations() * std::ssize(request_text));
}

void parse_response_head(benchmark::State& state) {
  const RequestHead request{.method = "POST"};
  for (auto _ : state) {
    ResponseHead head;
    if (!parse_response(head_of(response_text), most_fields, request, head) || head.body.length != 1024) {
      state.SkipWithError("the response is misread");
      break;
    }
  }
  state.SetBytesProcessed(state.iterations() * std::ssize(response_text));
}

BENCHMARK(parse_request_head);
BENCHMARK(parse_response_head);

}  // namespace
}  // namespace sallyport::http
