#include "proxy/vault/prompt.hpp"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>

#include "proxy/base/file.hpp"
#include "proxy/vault/value.hpp"

namespace sallyport::vault {
namespace {

constexpr int paste_pause_ms = 50;

// The terminal's own line editing would silently cut a line at 4,095 bytes, so keys are read one by one.
class QuietTerminal {
 public:
  explicit QuietTerminal(const termios& saved) : saved_(saved) {
    termios quiet = saved;
    quiet.c_lflag &= ~(ECHO | ICANON | ISIG);
    quiet.c_cc[VMIN] = 1;
    quiet.c_cc[VTIME] = 0;
    active_ = tcsetattr(STDIN_FILENO, TCSANOW, &quiet) == 0;
  }
  // What was typed and not read is dropped, or the shell would run it.
  ~QuietTerminal() { tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_); }

  bool active() const { return active_; }

 private:
  termios saved_;
  bool active_;
};

bool take_key(char& key) {
  return TEMP_FAILURE_RETRY(read(STDIN_FILENO, &key, 1)) == 1;
}

// Reads the rest of a paste, and says whether it held more than line endings.
bool more_was_pasted() {
  bool more = false;
  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (char key = 0; poll(&input, 1, paste_pause_ms) == 1 && take_key(key);) more |= key != '\n' && key != '\r';
  return more;
}

enum class Ending : std::uint8_t { entered, interrupted, several_lines };

Ending read_line(const termios& keys, std::string& line) {
  for (char key = 0;;) {
    if (!take_key(key)) return Ending::interrupted;
    const auto is = [&](int function) { return static_cast<cc_t>(key) == keys.c_cc[function]; };
    if (is(VINTR) || is(VQUIT) || is(VSUSP)) return Ending::interrupted;
    if (key == '\n' || key == '\r' || is(VEOF)) return more_was_pasted() ? Ending::several_lines : Ending::entered;
    if (line.size() > max_secret_bytes) continue;
    if (is(VKILL)) {
      line.clear();
    } else if (is(VERASE) || key == '\b') {
      while (!line.empty() && (line.back() & 0xc0) == 0x80) line.pop_back();
      if (!line.empty()) line.pop_back();
    } else {
      line += key;
    }
  }
}

}  // namespace

Result<Secret> prompt_for_secret(std::string_view question) {
  termios keys{};
  if (tcgetattr(STDIN_FILENO, &keys) != 0) return system_error("cannot use the terminal");
  std::string line;
  line.reserve(max_secret_bytes + 1);
  Ending ending = Ending::interrupted;
  {
    const QuietTerminal terminal(keys);
    if (!terminal.active()) return system_error("cannot turn off the terminal's echo");
    static_cast<void>(write_all(STDERR_FILENO, question, "the prompt"));
    ending = read_line(keys, line);
    static_cast<void>(write_all(STDERR_FILENO, "\n", "the prompt"));
  }
  const Secret typed = Secret::take(line);
  if (ending == Ending::several_lines) return Error{"give a secret of several lines on standard input, with < FILE"};
  if (ending == Ending::entered) return make_secret(typed.reveal());
  std::raise(SIGINT);
  return Error{"interrupted"};
}

}  // namespace sallyport::vault
