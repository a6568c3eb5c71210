#include "proxy/gateway/gateway.hpp"

#include <map>
#include <thread>

#include "proxy/base/background.hpp"
#include "proxy/gateway/ingress.hpp"
#include "proxy/net/socket.hpp"

namespace sallyport::gateway {
namespace {

constexpr std::chrono::milliseconds housekeeping_interval{200};

Worker::Ingress ingress_of(Listener kind) {
  if (kind == Listener::proxy) return serve_proxy;
  return kind == Listener::transparent ? serve_transparent : serve_dns_tcp;
}

}  // namespace

struct Gateway::Thread {
  net::Loop loop;
  std::thread thread;
  // These four belong to the thread.
  Worker* worker = nullptr;
  std::map<ListenerGroup, net::TaskSet> listeners;
  bool stopping = false;
  net::Signal told_to_stop;

  net::Task<> work(Services& services, std::unique_ptr<audit::Writer> writer) {
    Worker mine(services, loop, std::move(writer));
    worker = &mine;
    while (!stopping) {
      co_await told_to_stop.wait(net::Clock::now() + housekeeping_interval);
      mine.sweep();
    }
    listeners.clear();
    co_return Done{};
  }

  // std::function must be copyable, and a descriptor is not.
  void hand_over(UniqueFd socket, std::function<void(Worker&, UniqueFd)> use) {
    loop.post([this, held = std::make_shared<UniqueFd>(std::move(socket)), use = std::move(use)] {
      use(*worker, std::move(*held));
    });
  }
};

Gateway::Gateway(Services& services) : services_(services) {}

Gateway::~Gateway() {
  stop();
}

Result<std::unique_ptr<Gateway>> Gateway::start(Services& services, unsigned workers) {
  auto gateway = std::make_unique<Gateway>(services);
  for (unsigned i = 0; i < workers; ++i) {
    auto writer = services.journal->new_writer();
    if (!writer) return writer.error();
    Thread& added = *gateway->threads_.emplace_back(std::make_unique<Thread>());
    added.thread = start_background_thread([&added, &services, owned = std::move(*writer)]() mutable {
      added.loop.run(added.work(services, std::move(owned)));
    });
  }
  return gateway;
}

Gateway::Thread& Gateway::next_thread() {
  return *threads_[turn_++ % threads_.size()];
}

void Gateway::listen(Listener kind, UniqueFd socket, std::shared_ptr<session::Session> session, ListenerGroup group) {
  Thread& thread = next_thread();
  thread.hand_over(
      std::move(socket), [this, &thread, kind, group, named = std::move(session)](Worker& owner, UniqueFd listener) {
        if (thread.stopping) return;
        net::TaskSet& tasks = thread.listeners[group];
        if (kind == Listener::dns_udp) return tasks.spawn(serve_dns_udp(owner, std::move(listener), named));
        const auto spread = [this, ingress = ingress_of(kind), named](UniqueFd accepted, Endpoint peer) {
          next_thread().hand_over(std::move(accepted), [ingress, peer, named](Worker& worker, UniqueFd client) {
            worker.serve(ingress, std::move(client), peer, named);
          });
        };
        tasks.spawn(net::accept_all(std::move(listener), spread));
      });
}

void Gateway::close(ListenerGroup group) {
  for (const auto& each : threads_) each->loop.post([&thread = *each, group] { thread.listeners.erase(group); });
}

void Gateway::on_each_worker(void (*work)()) {
  for (const auto& each : threads_) each->loop.post(work);
}

void Gateway::drain() {
  services_.draining = true;
  for (const auto& each : threads_) each->loop.post([&thread = *each] { thread.listeners.clear(); });
}

void Gateway::stop() {
  for (const auto& each : threads_) {
    each->loop.post([&thread = *each] {
      thread.stopping = true;
      thread.told_to_stop.notify();
    });
  }
  for (const auto& each : threads_) {
    if (each->thread.joinable()) each->thread.join();
  }
}

}  // namespace sallyport::gateway
