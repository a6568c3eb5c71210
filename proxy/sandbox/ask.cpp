#include "proxy/sandbox/ask.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "proxy/base/file.hpp"
#include "proxy/sandbox/channel.hpp"

namespace sallyport::sandbox {

// What a pipe holds.
constexpr std::size_t max_answer_bytes = 64U << 10;

std::string ask_program(std::vector<std::string> words, std::chrono::milliseconds patience) {
  std::array<int, 2> ends{};
  if (words[0].empty() || pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const UniqueFd output(ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int failed = posix_spawn(&child, words[0].c_str(), &actions, nullptr, exec_array(words).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (failed != 0) return {};
  pollfd hangup{output.get(), 0, 0};
  poll(&hangup, 1, static_cast<int>(patience.count()));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  // A child of its own may still hold the pipe open.
  if (hangup.revents == 0) return {};
  const auto text = read_all(output.get(), max_answer_bytes, "the answer");
  return text ? *text : std::string();
}

}  // namespace sallyport::sandbox
