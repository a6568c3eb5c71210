// Deadlines that neither setting the time nor a suspend moves.
#pragma once

#include <atomic>
#include <chrono>
#include <ctime>

namespace sallyport::session {

using Uptime = std::chrono::microseconds;

inline Uptime uptime() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::duration_cast<Uptime>(std::chrono::nanoseconds(now.tv_nsec));
}

// Safe from any thread. It starts as never.
class Deadline {
 public:
  Uptime at() const { return at_.load(std::memory_order_acquire); }
  void set(Uptime at) { at_.store(at, std::memory_order_release); }
  bool is_set() const { return at() != Uptime::max(); }
  bool has_passed() const { return is_set() && uptime() >= at(); }

 private:
  std::atomic<Uptime> at_{Uptime::max()};
};

}  // namespace sallyport::session
