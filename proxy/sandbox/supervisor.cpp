#include "proxy/sandbox/supervisor.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>

namespace sallyport::sandbox {
namespace {

// `whom` is this process, or 0 for its whole job. After a stop, it returns when the job goes on.
void suffer(int signal, pid_t whom) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  kill(whom, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

class Supervisor {
 public:
  Supervisor(const Channel& channel, Terminal* terminal) : channel_(channel), terminal_(terminal) {}

  Result<Ending> run(const std::vector<std::string>& command) {
    sigset_t passed;
    sigemptyset(&passed);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH}) {
      sigaddset(&passed, signal);
    }
    pthread_sigmask(SIG_BLOCK, &passed, nullptr);
    signals_.reset(signalfd(-1, &passed, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) return system_error("cannot watch for signals");
    has_keyboard_ = terminal_ != nullptr && terminal_->claimed();
    if (has_keyboard_) terminal_->take();
    if (const Status sent = channel_.send(Topic::start, has_keyboard_ ? 1 : 0, command); !sent) return sent.error();
    while (!ending_) {
      if (const Status turned = turn(); !turned) return turned.error();
    }
    return *ending_;
  }

 private:
  Status turn() {
    std::array<pollfd, 4> watched{{{channel_.fd(), POLLIN, 0}, {signals_.get(), POLLIN, 0}, {-1, 0, 0}, {-1, 0, 0}}};
    if (terminal_ != nullptr) std::ranges::copy(terminal_->watch(), watched.begin() + 2);
    const int patience = terminal_ != nullptr ? terminal_->patience_ms() : -1;
    if (poll(watched.data(), watched.size(), patience) < 0 && errno != EINTR) return system_error("cannot wait");
    if (terminal_ != nullptr) terminal_->relay(watched[2], watched[3]);
    if (watched[1].revents != 0) pass_on_signal();
    if (watched[0].revents != 0) {
      const auto message = channel_.receive();
      if (Status heard = message ? hear(*message) : message.error(); !heard || ending_) return heard;
    }
    if (terminal_ == nullptr) return Done{};
    terminal_->take();
    if (terminal_->claimed() && !std::exchange(has_keyboard_, true)) tell(Topic::foreground);
    return Done{};
  }

  // If init is gone, the next turn finds the channel closed.
  void tell(Topic topic, int number = 0) const { static_cast<void>(channel_.send(topic, number)); }

  void pass_on_signal() {
    signalfd_siginfo caught{};
    if (read(signals_.get(), &caught, sizeof caught) != sizeof caught) return;
    const int signal = static_cast<int>(caught.ssi_signo);
    if (signal == SIGINT) job_interrupted_ = caught.ssi_code == SI_KERNEL;
    if (terminal_ != nullptr && (signal == SIGWINCH || signal == SIGCONT)) terminal_->copy_size();
    // The sandbox's terminal tells its own foreground job of a new size.
    if (signal != SIGWINCH || !has_keyboard_) tell(Topic::signal, signal);
  }

  Status hear(const Message& message) {
    if (message.topic == Topic::failed && !message.words.empty()) return Error{message.words[0]};
    if (message.topic == Topic::wants_terminal && terminal_ != nullptr) {
      if (!terminal_->in_foreground()) suffer(SIGTTIN, getpid());
      terminal_->claim();
    }
    // Without a terminal there is no shell to resume this process, and whoever stopped the command can resume that.
    if (message.topic == Topic::stopped && (terminal_ != nullptr || message.number == SIGTSTP)) stop_too();
    if (message.topic == Topic::ended) {
      const int status = message.number;
      const bool typed = terminal_ != nullptr && terminal_->last_typed(VINTR);
      ending_ = {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
                 WIFSIGNALED(status) && WTERMSIG(status) == SIGINT && (typed || job_interrupted_), job_interrupted_};
    }
    return Done{};
  }

  void stop_too() {
    // A raw terminal has sent Ctrl-Z to no one else in the job. Only the user's key may stop them, not the sandbox.
    const bool typed = terminal_ != nullptr && terminal_->last_typed(VSUSP);
    if (terminal_ != nullptr) {
      terminal_->drain();
      terminal_->give_back();
    }
    suffer(SIGTSTP, typed ? 0 : getpid());
    // A job that no shell controls is not stopped by SIGTSTP, and so gets no SIGCONT to pass on.
    sigset_t pending;
    if (sigpending(&pending) == 0 && sigismember(&pending, SIGCONT) == 0) tell(Topic::signal, SIGCONT);
  }

  const Channel& channel_;
  Terminal* terminal_;
  UniqueFd signals_;
  bool has_keyboard_ = false, job_interrupted_ = false;
  std::optional<Ending> ending_;
};

}  // namespace

Result<Ending> supervise(const Channel& channel, Terminal* terminal, const std::vector<std::string>& command) {
  return Supervisor(channel, terminal).run(command);
}

void pass_on_interrupt(const Ending& ending) {
  // The leader of a session has no shell above it to tell.
  if (ending.interrupted && getsid(0) != getpid()) suffer(SIGINT, ending.job_was_told ? getpid() : 0);
}

}  // namespace sallyport::sandbox
