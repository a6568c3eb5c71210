#include "proxy/net/loop.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace sallyport::net {

namespace asio = boost::asio;

namespace {

thread_local asio::io_context* running = nullptr;

Task<> stop_after(Task<> main, asio::io_context& context) {
  struct Stop {
    asio::io_context& context;
    ~Stop() { context.stop(); }
  };
  const Stop stop{context};
  co_await main;
  co_return Done{};
}

}  // namespace

struct Loop::State {
  // Only `post` crosses threads, so descriptors need no locks.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  asio::steady_timer timer{context};

  // One coarse timer serves every deadline: arming one for each wait costs a tenth of a request.
  void sweep() {
    timer.expires_after(sweep_interval);
    timer.async_wait([this](const boost::system::error_code& cancelled) {
      if (cancelled) return;
      sweep();
      wake_overdue(Clock::now());
      run_woken();
    });
  }
};

Loop::Loop() : state_(std::make_unique<State>()) {}

Loop::~Loop() = default;

void Loop::run(Task<> main) {
  running = &state_->context;
  state_->context.restart();
  state_->sweep();
  Signal finished;
  Task<> task = stop_after(std::move(main), state_->context);
  task.start(finished);
  run_woken();
  state_->context.run();
  task.result();
}

void Loop::post(std::function<void()> work) {
  asio::post(state_->context, [work = std::move(work)] {
    work();
    run_woken();
  });
}

struct Descriptor::State {
  struct Direction {
    Signal signal;
    bool armed = false;
    bool ready = false;
  };
  using Watched = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

  explicit State(UniqueFd fd) : watched(*running) {
    watched.assign(fd.get());
    fd.release();
  }

  static void arm(const std::shared_ptr<State>& state, Direction& direction, Watched::wait_type type) {
    if (direction.armed || direction.ready) return;
    direction.armed = true;
    state->watched.async_wait(type, [state, &direction](const boost::system::error_code&) {
      direction.armed = false;
      direction.ready = true;
      direction.signal.notify();
      run_woken();
    });
  }

  Watched watched;
  Direction input, output;
};

Descriptor::Descriptor(UniqueFd fd) : state_(std::make_shared<State>(std::move(fd))) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  Descriptor taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

Descriptor::~Descriptor() {
  boost::system::error_code ignored;
  // NOLINTNEXTLINE(bugprone-unused-return-value): the descriptor is closed whatever it reports.
  if (state_) state_->watched.close(ignored);
}

int Descriptor::fd() const {
  return state_->watched.native_handle();
}

Waiter Descriptor::readable(Instant deadline) {
  return Waiter{&state_->input.signal, deadline, watch()};
}

Waiter Descriptor::writable(Instant deadline) {
  state_->output.ready = false;
  State::arm(state_, state_->output, State::Watched::wait_write);
  return state_->output.signal.wait(deadline);
}

void Descriptor::note_read() {
  state_->input.ready = false;
}

bool Descriptor::watch() {
  State::arm(state_, state_->input, State::Watched::wait_read);
  return state_->input.ready;
}

}  // namespace sallyport::net
