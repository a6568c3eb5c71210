// One decision that allows: host, method, path and account match, and the request's token is to be swapped.
//
// `same_1000` cycles through requests for 1,000 rules, whatever the policy's size, and so shows what the number of
// rules costs. `uniform` cycles through a request for every rule, which also outgrows the processor's caches.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <stdexcept>

#include "policy/policy.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

// What tells the rules apart: their hosts, on one host their paths, or on one path their accounts.
enum class Differ : std::uint8_t { hosts, paths, accounts };
enum class Spread : std::uint8_t { same_1000, uniform };

constexpr std::size_t working_set = 1000;
constexpr std::string_view authorization = "Bearer sp_0123456789abcdefghijklmnopqrstuvwxyzABCD";

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

// A session also hashes the token, which is no part of the evaluator.
struct OneToken : Tokens {
  std::string_view credential_of(std::string_view text) const override {
    return text == authorization.substr(authorization.find(' ') + 1) ? "api" : "";
  }
};

// Of one width, so that both sizes of policy have texts of the same length.
std::string number(std::size_t rule) {
  return std::to_string(100'000 + rule);
}

std::string host_of(Differ differ, std::size_t rule) {
  return differ == Differ::hosts ? concat("api.s", number(rule), ".example.com") : "api.example.com";
}

std::string folder_of(Differ differ, std::size_t rule) {
  return concat("/v1/p", number(differ == Differ::accounts ? 0 : rule));
}

std::shared_ptr<const Policy> policy_for(Differ differ, std::size_t rules) {
  std::string text = "version: 1\ncredentials:\n  api: {secret: 'env://API_KEY'}\nallow:\n";
  for (std::size_t rule = 0; rule < rules; ++rule) {
    const std::string id = number(rule);
    text += concat("- {id: r", id, ", host: ", host_of(differ, rule), ", methods: [GET, POST], paths: ['",
                   folder_of(differ, rule), "/{account}/**'], accounts: [a", id, "], credential: api}\n");
  }
  return must(Policy::parse(text, "bench.yaml"));
}

// Loading 100,000 rules takes seconds, and each case is called several times.
const Binding& binding_for(Differ differ, std::size_t rules) {
  static std::map<std::pair<Differ, std::size_t>, std::shared_ptr<const Binding>> loaded;
  auto& binding = loaded[{differ, rules}];
  if (!binding) binding = must(Binding::bind(policy_for(differ, rules), {}, ""));
  return *binding;
}

struct Asked {
  Authority authority;
  std::string target, rule_id;
};

std::vector<Asked> requests_for(Differ differ, std::size_t rules, std::size_t count) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));
  std::vector<Asked> requests;
  requests.reserve(count);
  for (const std::size_t index : order) {
    const std::size_t rule = index * (rules / count);
    const std::string id = number(rule);
    requests.push_back({must(Authority::parse(host_of(differ, rule), 443)),
                        concat(folder_of(differ, rule), "/a", id, "/items/42"), concat("r", id)});
  }
  return requests;
}

// A gateway has just parsed the request that it judges, so reading it is no cache miss.
void warm(const Asked& asked) {
  __builtin_prefetch(asked.authority.host.text().data());
  __builtin_prefetch(asked.target.data());
}

void decide(benchmark::State& state, Differ differ, Spread spread) {
  const auto rules = static_cast<std::size_t>(state.range(0));
  const Binding& binding = binding_for(differ, rules);
  const std::vector<Asked> requests = requests_for(differ, rules, spread == Spread::uniform ? rules : working_set);
  const std::array<Field, 4> fields{{{"User-Agent", "curl/7.88.1"},
                                     {"Accept", "application/json"},
                                     {"Accept-Encoding", "gzip"},
                                     {"Authorization", authorization}}};
  const OneToken tokens;
  std::size_t next = 0;
  for (auto _ : state) {
    const Asked& asked = requests[next];
    if (++next == requests.size()) next = 0;
    warm(requests[next]);
    const Decision decision = binding.decide(
        {.authority = asked.authority, .method = "GET", .target = asked.target, .fields = fields}, tokens, {});
    if (decision.reason != Reason::none || decision.rule_id != asked.rule_id || decision.edits.size() != 1) {
      state.SkipWithError("the verdict is wrong");
      break;
    }
  }
}

void load_policy(benchmark::State& state) {
  for (auto _ : state) benchmark::DoNotOptimize(policy_for(Differ::paths, static_cast<std::size_t>(state.range(0))));
}

void at_both_sizes(benchmark::internal::Benchmark* cases) {
  cases->Arg(1000)->Arg(100'000);
}

// At 1,000 rules the two spreads are the same requests.
BENCHMARK_CAPTURE(decide, many_hosts_same_1000, Differ::hosts, Spread::same_1000)->Apply(at_both_sizes);
BENCHMARK_CAPTURE(decide, many_hosts_uniform, Differ::hosts, Spread::uniform)->Arg(100'000);
BENCHMARK_CAPTURE(decide, one_host_same_1000, Differ::paths, Spread::same_1000)->Apply(at_both_sizes);
BENCHMARK_CAPTURE(decide, one_host_uniform, Differ::paths, Spread::uniform)->Arg(100'000);
BENCHMARK_CAPTURE(decide, one_path_same_1000, Differ::accounts, Spread::same_1000)->Apply(at_both_sizes);
BENCHMARK_CAPTURE(decide, one_path_uniform, Differ::accounts, Spread::uniform)->Arg(100'000);
BENCHMARK(load_policy)->Apply(at_both_sizes)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace sallyport::policy
