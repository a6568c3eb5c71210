// One thread's event loop, and descriptors that it watches.
#pragma once

#include <functional>
#include <memory>

#include "proxy/base/file.hpp"
#include "proxy/net/task.hpp"

namespace sallyport::net {

class Loop {
 public:
  Loop();
  ~Loop();

  // Runs this thread's coroutines until `main` ends.
  void run(Task<> main);
  // Safe from any thread.
  void post(std::function<void()> work);
  // From its own thread: `work` runs before the loop next sleeps, or within a few milliseconds.
  void at_turn_end(std::function<void()> work);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A non-blocking descriptor on the loop that is running on this thread.
class Descriptor {
 public:
  Descriptor();
  explicit Descriptor(UniqueFd fd);
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  explicit operator bool() const { return state_ != nullptr; }
  int fd() const;
  // Does not wait if the loop has seen input since the last `note_read`.
  Waiter readable(Instant deadline = never);
  Waiter writable(Instant deadline = never);
  // Call after each read. The next one then waits its turn in the loop, so a fast peer starves nobody.
  void note_read();
  // The same, and cheaper, after a read from a TCP or UDP socket that gave less than was asked for.
  void note_emptied();
  // Starts watching for input without waiting for it, and tells whether some has been seen.
  bool watch();

 private:
  friend Loop;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sallyport::net
