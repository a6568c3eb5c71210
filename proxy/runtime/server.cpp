#include "proxy/runtime/server.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "proxy/base/log.hpp"
#include "proxy/base/text.hpp"
#include "proxy/net/socket.hpp"
#include "proxy/runtime/control_socket.hpp"

namespace sallyport::runtime {
namespace {

constexpr std::chrono::milliseconds housekeeping_interval{500};

// Blocked before any thread starts, so that all inherit it.
UniqueFd take_signals() {
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ}) sigaddset(&wanted, number);
  pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
  return UniqueFd(signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC));
}

Result<UniqueFd> claim(const std::string& state_dir) {
  const Status made = make_private_folder(state_dir);
  if (!made) return made.error();
  UniqueFd lock(open(concat(state_dir, "/serve.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  const int code = errno;
  if (code == EWOULDBLOCK) return Error{concat("another `sallyport serve` already uses ", printable(state_dir))};
  return system_error(concat("cannot lock ", printable(state_dir)), code);
}

void reload(const Config& config, Runtime& runtime, PolicySet& policies) {
  auto loaded = load_policies(config.policies, config.baseline);
  const Status applied = loaded ? runtime.rebind(*loaded) : loaded.error();
  if (!applied) {
    runtime.announce_rejection(applied.error());
    log::error(concat("reload failed, and nothing has changed: ", applied.error().message));
    return;
  }
  policies = std::move(*loaded);
  for (const auto& [name, policy] : policies) runtime.announce(*policy);
  log::info(concat("reloaded; policies: ", std::to_string(policies.size())));
}

net::Task<> run(const Config& config, PolicySet& policies, ControlApi& api, UniqueFd control, UniqueFd signal_fd) {
  net::TaskSet serving;
  serving.spawn(serve_control(std::move(control), api));
  net::Descriptor signals(std::move(signal_fd));
  net::Instant stop_at = net::never;
  while (stop_at == net::never || (api.runtime.connections() > 0 && net::Clock::now() < stop_at)) {
    co_await signals.readable(stop_at == net::never ? net::Clock::now() + housekeeping_interval : net::Clock::now());
    signals.note_read();
    api.runtime.forget_expired();
    api.runtime.follow_authority();
    signalfd_siginfo received{};
    if (read(signals.fd(), &received, sizeof received) <= 0) continue;
    if (received.ssi_signo == SIGHUP) reload(config, api.runtime, policies);
    if (received.ssi_signo != SIGTERM && received.ssi_signo != SIGINT) continue;
    if (stop_at != net::never) break;
    log::info("draining; a second signal stops at once");
    api.draining = true;
    api.runtime.drain();
    stop_at = net::Clock::now() + config.limits.drain_timeout;
  }
  co_return Done{};
}

}  // namespace

Status serve(const Config& config, const std::function<void(const Config::Listen&, const std::string&)>& ready) {
  UniqueFd signals = take_signals();
  if (!signals) return system_error("cannot watch for signals");
  auto policies = load_policies(config.policies, config.baseline);
  if (!policies) return policies.error();
  const auto lock = claim(config.state_dir);
  if (!lock) return lock.error();
  const auto started = Runtime::start(config);
  if (!started) return started.error();
  Runtime& runtime = **started;
  auto trust = write_trust_files(config.state_dir, runtime.authority().pem());
  if (!trust) return trust.error();
  const auto bound = runtime.listen();
  if (!bound) return bound.error();
  auto control = net::listen_unix(config.state_dir, control_socket_name);
  if (!control) return control.error();

  if (policies->empty())
    log::warn("there is no policy, so no session can be made: give -p, or `policies` in the configuration");
  for (const auto& [name, policy] : *policies) runtime.announce(*policy);
  const std::string control_path = concat(config.state_dir, "/", control_socket_name);
  ready(*bound, control_path);
  runtime.export_to_standard_output();
  ControlApi api{runtime, *policies, std::move(*trust), bound->proxy};
  net::Loop().run(run(config, *policies, api, std::move(*control), std::move(signals)));
  unlink(control_path.c_str());
  return Done{};
}

}  // namespace sallyport::runtime
