// Relays between the user's terminal and the sandbox's own, so that the sandbox never holds the user's.
#pragma once

#include <poll.h>
#include <termios.h>

#include <array>
#include <chrono>
#include <string>

#include "proxy/base/file.hpp"

namespace sallyport::sandbox {

class Terminal {
 public:
  // The terminal of a standard stream, else this process's controlling one, else nothing.
  static UniqueFd open_users();

  // Gives the sandbox's terminal the settings and size of the user's.
  Terminal(UniqueFd users, UniqueFd master);
  Terminal(const Terminal&) = delete;
  ~Terminal();

  // In a pipeline the keyboard may be a pager's, so it is left alone until the command asks for it.
  bool claimed() const { return claimed_; }
  void claim() { claimed_ = true; }
  bool in_foreground() const;
  // Makes the user's terminal raw if the keyboard is claimed and this job is in the foreground.
  void take();
  void give_back();
  void copy_size() const;

  // One turn of the relay: `watch`, poll for at most `patience_ms`, then `relay`.
  std::array<pollfd, 2> watch() const;
  int patience_ms() const;
  void relay(const pollfd& users, const pollfd& master);
  // Shows what the sandbox has written and is still on its way.
  void drain();
  // Whether the user pressed the key with this index in termios (VINTR, VSUSP) last, while the terminal was raw.
  bool last_typed(int key) const;

 private:
  bool read_keys();
  bool show_output();

  UniqueFd users_, master_;
  termios saved_{};
  bool reads_keyboard_ = false, claimed_ = false, shares_screen_ = false, raw_ = false, hung_up_ = false;
  std::chrono::steady_clock::time_point ignore_keys_until_;
  std::string keys_;  // Read, and not yet written.
  char last_key_ = 0;
};

}  // namespace sallyport::sandbox
