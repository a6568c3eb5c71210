#include "proxy/net/signal.hpp"

namespace sallyport::net {
namespace {

thread_local List<Waiter, &Waiter::queued> woken;
thread_local List<Waiter, &Waiter::timed> with_deadline;

void wake(Waiter& waiter, bool satisfied) {
  waiter.satisfied = satisfied;
  waiter.queued.unlink();
  waiter.timed.unlink();
  woken.push_back(waiter);
}

}  // namespace

void Waiter::await_suspend(std::coroutine_handle<> waiting) noexcept {
  coroutine = waiting;
  if (signal != nullptr) signal->waiters_.push_back(*this);
  if (deadline != never) with_deadline.push_back(*this);
}

void Signal::wake_all() {
  while (!waiters_.empty()) wake(waiters_.front(), true);
}

void run_woken() {
  while (!woken.empty()) {
    const std::coroutine_handle<> coroutine = woken.front().coroutine;
    woken.pop_front();
    coroutine.resume();
  }
}

void wake_overdue(Instant now) {
  for (auto next = with_deadline.begin(); next != with_deadline.end();) {
    Waiter& waiter = *next++;
    if (waiter.deadline <= now) wake(waiter, false);
  }
}

}  // namespace sallyport::net
