// One thread's event loop, and descriptors that it watches. This is all of Asio that the program sees.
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
  // Safe from any thread. `work` runs after the events that are ready now.
  void post(std::function<void()> work);

 private:
  friend class Descriptor;
  struct State;
  std::unique_ptr<State> state_;
};

// A non-blocking descriptor on the loop that is running on this thread.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(UniqueFd fd);
  Descriptor(Descriptor&& other) noexcept = default;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  explicit operator bool() const { return state_ != nullptr; }
  int fd() const;
  // Does not wait if the loop has seen input since the last `note_read`.
  Waiter readable(Instant deadline = never);
  Waiter writable(Instant deadline = never);
  // Call after each read. The next one then waits its turn in the loop, so a fast peer starves nobody.
  void note_read();
  // Starts watching for input without waiting for it, and tells whether some has been seen.
  bool watch();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sallyport::net
