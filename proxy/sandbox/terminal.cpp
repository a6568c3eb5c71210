#include "proxy/sandbox/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace sallyport::sandbox {
namespace {

constexpr std::size_t piece_bytes = 4096;
// A terminal holds less than this; the bound is for a job that goes on writing beside a stopped one.
constexpr int max_drained_pieces = 64;
// No signal tells a running job that `fg` has given it the terminal.
constexpr std::chrono::milliseconds look_again_after{100};

bool is_piped(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

bool readable(int fd) {
  pollfd watched{fd, POLLIN, 0};
  return poll(&watched, 1, 0) == 1 && watched.revents == POLLIN;
}

}  // namespace

UniqueFd Terminal::open_users() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (isatty(fd) == 0) continue;
    // Opened anew, it can stop blocking without the shell's copy doing so. After `su` only /dev/tty opens.
    const char* name = tcgetsid(fd) == getsid(0) ? "/dev/tty" : ttyname(fd);
    UniqueFd own(name == nullptr ? -1 : open(name, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
    return own ? std::move(own) : UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  }
  return UniqueFd(open("/dev/tty", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
}

Terminal::Terminal(UniqueFd users, UniqueFd master)
    : users_(std::move(users)),
      master_(std::move(master)),
      reads_keyboard_(isatty(STDIN_FILENO) != 0),
      claimed_(reads_keyboard_ && !is_piped(STDOUT_FILENO)),
      shares_screen_(!claimed_) {
  fcntl(master_.get(), F_SETFL, O_NONBLOCK);
  // In the background, the settings are those of the shell's line editor, and the defaults serve better.
  tcgetattr(in_foreground() ? users_.get() : master_.get(), &saved_);
  termios inner = saved_;
  if (shares_screen_) inner.c_oflag &= ~static_cast<tcflag_t>(OPOST);
  tcsetattr(master_.get(), TCSANOW, &inner);
  copy_size();
}

Terminal::~Terminal() {
  drain();
  give_back();
}

bool Terminal::in_foreground() const {
  const pid_t group = tcgetpgrp(users_.get());
  return group < 0 || group == getpgrp();
}

void Terminal::take() {
  if (raw_ || !claimed_ || hung_up_ || !in_foreground() || tcgetattr(users_.get(), &saved_) != 0) return;
  // Lines typed ahead are read as lines: once the terminal is raw, an end of file among them is a zero byte.
  while ((saved_.c_lflag & ICANON) != 0 && keys_.size() < piece_bytes && readable(users_.get())) {
    if (!read_keys()) keys_ += static_cast<char>(saved_.c_cc[VEOF]);
  }
  termios raw = saved_;
  cfmakeraw(&raw);
  if (shares_screen_) raw.c_oflag = saved_.c_oflag;
  raw_ = tcsetattr(users_.get(), TCSADRAIN, &raw) == 0;
  copy_size();
}

void Terminal::give_back() {
  if (raw_ && in_foreground()) tcsetattr(users_.get(), TCSADRAIN, &saved_);
  raw_ = false;
}

void Terminal::copy_size() const {
  winsize size{};
  if (ioctl(users_.get(), TIOCGWINSZ, &size) == 0) ioctl(master_.get(), TIOCSWINSZ, &size);
}

std::array<pollfd, 2> Terminal::watch() const {
  const bool on_offer = !claimed_ && reads_keyboard_ && std::chrono::steady_clock::now() >= ignore_keys_until_;
  const bool wants_keys = !hung_up_ && keys_.empty() && (raw_ || on_offer);
  return {{{wants_keys ? users_.get() : -1, POLLIN, 0},
           {master_.get(), static_cast<short>(keys_.empty() ? POLLIN : POLLIN | POLLOUT), 0}}};
}

int Terminal::patience_ms() const {
  return raw_ || hung_up_ || !(claimed_ || reads_keyboard_) ? -1 : static_cast<int>(look_again_after.count());
}

void Terminal::relay(const pollfd& users, const pollfd& master) {
  if ((users.revents & (POLLHUP | POLLERR)) != 0) {
    hung_up_ = true;
    master_.reset();
  } else if (users.revents != 0 && raw_) {
    if (!in_foreground() || !read_keys()) raw_ = in_foreground();
  } else if (users.revents != 0) {
    // A program that polls before it reads never asks. A whole, echoed line is not for a pager or a password prompt.
    termios now{};
    claimed_ = claimed_ || (in_foreground() && tcgetattr(users_.get(), &now) == 0 &&
                            (now.c_lflag & (ICANON | ECHO)) == (ICANON | ECHO));
    ignore_keys_until_ = std::chrono::steady_clock::now() + look_again_after;
  }
  if (!keys_.empty()) {
    const ssize_t written = write(master_.get(), keys_.data(), keys_.size());
    if (written > 0) keys_.erase(0, written);
  }
  if (master.revents != 0 && !show_output() && (master.revents & POLLHUP) != 0) master_.reset();
}

void Terminal::drain() {
  for (int piece = 0; piece < max_drained_pieces && show_output(); ++piece) {
  }
}

bool Terminal::last_typed(int key) const {
  return last_key_ != 0 && last_key_ == static_cast<char>(saved_.c_cc[key]);
}

bool Terminal::read_keys() {
  std::array<char, piece_bytes> piece;
  const ssize_t count = read(users_.get(), piece.data(), piece.size());
  if (count <= 0) return false;
  keys_.append(piece.data(), count);
  last_key_ = keys_.back();
  return true;
}

bool Terminal::show_output() {
  std::array<char, piece_bytes> piece;
  const ssize_t count = read(master_.get(), piece.data(), piece.size());
  for (ssize_t done = 0; done < count;) {
    const ssize_t written = write(users_.get(), piece.data() + done, count - done);
    if (written < 0 && errno != EAGAIN) break;
    pollfd room{users_.get(), POLLOUT, 0};
    if (written < 0) poll(&room, 1, -1);
    if (written > 0) done += written;
  }
  return count > 0;
}

}  // namespace sallyport::sandbox
