#include "proxy/net/splice.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <vector>

namespace sallyport::net {
namespace {

constexpr int pipe_size = 256 * 1024;
constexpr std::size_t kept_pipes = 8;

// Borrowed only while bytes are in it, so an idle stream holds none.
struct Pipe {
  UniqueFd out, in;
};

thread_local std::vector<Pipe> empty_pipes;

Pipe borrow_pipe() {
  if (!empty_pipes.empty()) {
    Pipe pipe = std::move(empty_pipes.back());
    empty_pipes.pop_back();
    return pipe;
  }
  std::array<int, 2> ends{-1, -1};
  if (pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) == 0) fcntl(ends[0], F_SETPIPE_SZ, pipe_size);
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

ssize_t move_bytes(int from, int to, std::size_t count) {
  return splice(from, nullptr, to, nullptr, count, SPLICE_F_NONBLOCK | SPLICE_F_MOVE);
}

}  // namespace

Task<bool> splice_all(Stream& from, Stream& to, std::function<bool(std::size_t)> admit) {
  if (!admit(from.input().size())) co_return false;
  to.write(from.input().view());
  from.input().clear();
  const bool flushed = co_await to.flush();
  if (!flushed) co_return false;
  for (;;) {
    co_await from.socket().readable();
    from.socket().note_read();
    Pipe pipe = borrow_pipe();
    ssize_t held = move_bytes(from.socket().fd(), pipe.in.get(), pipe_size);
    const bool ended = held == 0;
    if (held < 0 ? errno != EAGAIN : !admit(held)) co_return false;
    while (held > 0) {
      const ssize_t sent = move_bytes(pipe.out.get(), to.socket().fd(), held);
      if (sent < 0 && errno != EAGAIN) co_return false;
      if (sent > 0) held -= sent;
      if (held > 0) co_await to.socket().writable();
    }
    if (empty_pipes.size() < kept_pipes) empty_pipes.push_back(std::move(pipe));
    if (ended) break;
  }
  const bool passed_on = co_await to.shut_down();
  co_return passed_on;
}

}  // namespace sallyport::net
