#include "proxy/net/task.hpp"

#include <array>

#include "proxy/base/log.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::net {
namespace {

constexpr std::size_t frame_step = 128;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kept_frames = 0;
#else
constexpr std::size_t kept_frames = 256;  // Of each size.
#endif

struct FrameList {
  void* first = nullptr;
  std::size_t count = 0;

  void* pop() {
    --count;
    return std::exchange(first, *static_cast<void**>(first));
  }
  ~FrameList() {
    while (first != nullptr) ::operator delete(pop());
  }
};

thread_local std::array<FrameList, 32> free_frames;

}  // namespace

void* PooledFrame::operator new(std::size_t size) {
  const std::size_t index = size / frame_step;
  if (index < free_frames.size() && free_frames[index].first != nullptr) return free_frames[index].pop();
  return ::operator new((index + 1) * frame_step);
}

void PooledFrame::operator delete(void* frame, std::size_t size) noexcept {
  const std::size_t index = size / frame_step;
  if (index >= free_frames.size() || free_frames[index].count == kept_frames) return ::operator delete(frame);
  *static_cast<void**>(frame) = std::exchange(free_frames[index].first, frame);
  ++free_frames[index].count;
}

struct TaskSet::Detached {
  struct promise_type : PooledFrame {
    Member member;

    promise_type() {}
    Detached get_return_object() {
      member.coroutine = std::coroutine_handle<promise_type>::from_promise(*this);
      return {&member};
    }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };

  Member* member;
};

TaskSet::Detached TaskSet::run(Task<> task) {
  try {
    co_await task;
  } catch (const std::exception& error) {
    log::error(concat("a connection ended on an internal error: ", error.what()));
  }
}

void TaskSet::spawn(Task<> task) {
  Member& member = *run(std::move(task)).member;
  members_.push_back(member);
  member.coroutine.resume();
}

void TaskSet::cancel_all() {
  while (!members_.empty()) members_.front().coroutine.destroy();
}

}  // namespace sallyport::net
