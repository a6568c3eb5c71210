// Searching a reply for a secret that it does not hold, in pieces that are in the cache, as they are once decrypted.
#include <benchmark/benchmark.h>

#include <random>

#include "proxy/base/text.hpp"
#include "proxy/credentials/redactor.hpp"

namespace sallyport::credentials {
namespace {

constexpr std::size_t body_bytes = std::size_t{512} * 1024;
constexpr std::string_view key = "ghp_eK7rT2mQ9xLw4ZbN8tVc1HsY6dJf3PaG0uRe";
// Its longest run of letters is a word of the text, which makes the search look closer again and again.
constexpr std::string_view phrase = "blue-request-horse-42";

std::string random_body() {
  std::mt19937 random(1);
  std::string body(body_bytes, '\0');
  for (char& c : body) c = static_cast<char>(random());
  return body;
}

std::string json_body() {
  constexpr std::string_view words[] = {"the",     "request", "error",   "change",  "release", "test",   "before",
                                        "between", "feature", "message", "returns", "empty",   "update", "when",
                                        "server",  "is",      "and",     "of",      "to",      "page"};
  std::mt19937 random(1);
  const auto word = [&] { return words[random() % std::size(words)]; };
  std::string body;
  while (body.size() < body_bytes) {
    body += concat(R"({"id":)", std::to_string(random()), R"(,"url":"https://api.example.com/v1/)", word(), "/",
                   std::to_string(random() % 10'000), R"(","state":"open","locked":false,"title":")");
    for (int i = 0; i < 12; ++i) body += concat(word(), " ");
    body += "\"},\n";
  }
  body.resize(body_bytes);
  return body;
}

void redact(benchmark::State& state, std::string (*make_body)(), std::string_view secret) {
  const auto piece = static_cast<std::size_t>(state.range(0));
  const std::string body = make_body();
  Needles needles;
  needles.add(secret);
  Redactor redactor(needles);
  std::size_t at = 0, fed = 0, passed = 0;
  for (auto _ : state) {
    passed += redactor.feed(std::string_view(body).substr(at, piece), false).size();
    fed += piece;
    at = (at + piece) % body.size();
  }
  state.SetBytesProcessed(static_cast<std::int64_t>(fed));
  const bool clean = !redactor.found() && passed + redactor.held() == fed;
  if (!clean || redactor.feed(secret, true).ends_with(secret)) state.SkipWithError("the redaction is wrong");
}

BENCHMARK_CAPTURE(redact, random_bytes, random_body, key)->Arg(16384);
BENCHMARK_CAPTURE(redact, json, json_body, key)->Arg(1024)->Arg(16384);
BENCHMARK_CAPTURE(redact, json_with_a_word_of_the_secret, json_body, phrase)->Arg(16384);

}  // namespace
}  // namespace sallyport::credentials
