#include "proxy/vault/secrets.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <optional>
#include <unordered_map>

#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"
#include "proxy/vault/hashicorp.hpp"
#include "proxy/vault/lane.hpp"
#include "proxy/vault/own_secrets.hpp"
#include "proxy/vault/store.hpp"
#include "proxy/vault/stored.hpp"
#include "proxy/vault/value.hpp"

namespace sallyport::vault {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Callback = std::function<void(Result<CachedSecret>)>;
using policy::SecretRef;
using Source = SecretRef::Source;

constexpr Clock::duration local_lifetime = 1s, vault_lifetime = 10s, vault_failure_lifetime = 1s;
constexpr Clock::duration max_queue_wait = 5s, sweep_interval = 10s;
constexpr std::size_t local_threads = 2, vault_threads = 4;
constexpr std::size_t max_waiting = 65536;  // For each of the two lanes.

enum class Asker : std::uint8_t { gateway, policy };

Error about(const SecretRef& reference, const Error& error) {
  return Error{concat(printable(reference.text()), ": ", error.message)};
}

struct Slot {
  std::optional<Result<CachedSecret>> outcome;
  Clock::time_point stale_at;
  std::vector<Callback> waiting;  // Not empty while a read is under way.
};

struct Queue {
  Lane lane;
  std::size_t waiting = 0;
};

}  // namespace

struct Secrets::State {
  explicit State(Settings given) : settings(std::move(given)), own(settings) {}

  Result<Secret> read_file_secret(const std::string& path, Asker asker) const;
  Result<Secret> read_local(const SecretRef& reference, Asker asker) const;
  Result<Secret> vault_token() const;
  Result<Secret> read(const SecretRef& reference, Asker asker) const;
  void refresh(const std::string& key, const SecretRef& reference, Clock::time_point asked_at);
  void sweep(Clock::time_point now);
  Queue& queue_for(const SecretRef& reference) { return reference.source == Source::vault ? remote : local; }

  const Settings settings;
  const OwnSecrets own;
  const outbound::Network network{settings.upstream, [this]() -> Result<Secret> {
                                    return read(*SecretRef::parse(settings.upstream.proxy->password), Asker::gateway);
                                  }};
  std::atomic<std::uint64_t> succeeded = 0, failed = 0;
  std::atomic<bool> stopping = false;
  std::mutex mutex;
  std::unordered_map<std::string, Slot> slots;
  Clock::time_point next_sweep;
  // Last, so that their threads end before the rest goes.
  Queue local{Lane(local_threads)}, remote{Lane(vault_threads)};
};

Result<Secret> Secrets::State::read_file_secret(const std::string& path, Asker asker) const {
  // Without O_NONBLOCK, opening a FIFO would wait for ever.
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return system_error("cannot read the file");
  if (!S_ISREG(status.st_mode)) return Error{"it is not a regular file"};
  if (asker == Asker::policy) {
    if (const Status permitted = own.permit_opened(path, file.get()); !permitted) return permitted.error();
  }
  return read_secret(file.get(), "the file");
}

Result<Secret> Secrets::State::read_local(const SecretRef& reference, Asker asker) const {
  if (reference.source == Source::store) return Store(settings.state_dir).get(reference.name);
  if (reference.source == Source::file) return read_file_secret(reference.name, asker);
  if (reference.source != Source::env) return Error{"expected store://, env:// or file://"};
  const std::string_view value = variable(reference.name.c_str());
  if (value.empty()) return Error{"the variable is empty or not set"};
  return make_secret(value);
}

// Read for each call, since an agent or `vault login` may have replaced it.
Result<Secret> Secrets::State::vault_token() const {
  if (!settings.vault.token.empty()) {
    const auto reference = SecretRef::parse(settings.vault.token);
    if (!reference) return reference.error();
    return read_local(*reference, Asker::gateway);
  }
  if (const std::string_view token = variable("VAULT_TOKEN"); !token.empty()) return make_secret(token);
  const std::string file = vault_token_file();
  if (is_missing(file)) return Secret();
  return read_file_secret(file, Asker::gateway);
}

Result<Secret> Secrets::State::read(const SecretRef& reference, Asker asker) const {
  if (asker == Asker::policy) {
    if (const Status permitted = own.permit(reference); !permitted) return permitted.error();
  }
  if (reference.source != Source::vault) return read_local(reference, asker);
  const auto token = vault_token();
  if (!token) return Error{"cannot read the Vault token: " + token.error().message};
  return read_from_vault(settings.vault, *token, reference, stopping);
}

void Secrets::State::refresh(const std::string& key, const SecretRef& reference, Clock::time_point asked_at) {
  Result<Secret> secret = Error{"earlier reads are holding up its source"};
  try {
    if (Clock::now() - asked_at < max_queue_wait) secret = read(reference, Asker::policy);
  } catch (const std::exception& failure) {
    secret = Error{failure.what()};
  }
  ++(secret ? succeeded : failed);
  const bool from_vault = reference.source == Source::vault;
  Clock::time_point stale_at = Clock::now();
  if (secret) stale_at += from_vault ? vault_lifetime : local_lifetime;
  if (!secret && from_vault) stale_at += vault_failure_lifetime;
  const Result<CachedSecret> outcome =
      secret ? Result<CachedSecret>(CachedSecret{std::make_shared<const Secret>(*std::move(secret)), stale_at})
             : about(reference, secret.error());

  std::unique_lock lock(mutex);
  const std::vector<Callback> waiting = std::exchange(slots[key], {outcome, stale_at}).waiting;
  queue_for(reference).waiting -= waiting.size();
  lock.unlock();
  for (const Callback& done : waiting) {
    if (!stopping) done(outcome);
  }
}

void Secrets::State::sweep(Clock::time_point now) {
  if (now < next_sweep) return;
  next_sweep = now + sweep_interval;
  std::erase_if(slots, [now](const auto& slot) { return slot.second.waiting.empty() && slot.second.stale_at <= now; });
}

Secrets::Secrets(Settings settings) : state_(std::make_unique<State>(std::move(settings))) {}

Secrets::~Secrets() {
  state_->stopping = true;
}

const outbound::Network* Secrets::upstream() const {
  return &state_->network;
}

FetchCounts Secrets::fetch_counts() const {
  return {state_->succeeded, state_->failed};
}

Status Secrets::permit(const std::string& reference) const {
  const auto parsed = SecretRef::parse(reference);
  if (!parsed) return parsed.error();
  if (const Status permitted = state_->own.permit(*parsed); !permitted) return about(*parsed, permitted.error());
  return Done{};
}

Result<Secret> Secrets::read(const std::string& reference) {
  const auto parsed = SecretRef::parse(reference);
  if (!parsed) return parsed.error();
  auto secret = state_->read(*parsed, Asker::gateway);
  if (!secret) return about(*parsed, secret.error());
  return secret;
}

void Secrets::fetch(const std::string& reference, Callback done) {
  const auto parsed = SecretRef::parse(reference);
  if (!parsed) return done(parsed.error());
  State& state = *state_;
  Queue& queue = state.queue_for(*parsed);
  const auto now = Clock::now();

  std::unique_lock lock(state.mutex);
  state.sweep(now);
  Slot& slot = state.slots[reference];
  const bool fresh = slot.outcome && now < slot.stale_at;
  if (fresh || queue.waiting >= max_waiting) {
    Result<CachedSecret> outcome =
        fresh ? *slot.outcome : about(*parsed, {"too many requests are waiting for secrets"});
    lock.unlock();
    return done(std::move(outcome));
  }
  slot.waiting.push_back(std::move(done));
  ++queue.waiting;
  if (slot.waiting.size() == 1) {
    queue.lane.add([&state, reference, source = *parsed, now] { state.refresh(reference, source, now); });
  }
}

}  // namespace sallyport::vault
