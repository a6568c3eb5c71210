// Threads beside the main one.
#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace sallyport {

// The thread starts with every signal blocked, so that signals reach the thread that waits for them.
template <class Work>
std::thread start_background_thread(Work work) {
  struct Blocked {
    sigset_t before{};
    Blocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocked;
  return std::thread(std::move(work));
}

}  // namespace sallyport
