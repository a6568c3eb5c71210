// Serves /metrics, /healthz and /readyz on a thread of its own, so that a scrape delays no request or control call.
#pragma once

#include <thread>

#include "proxy/audit/keeper.hpp"
#include "proxy/gateway/services.hpp"
#include "proxy/net/crowd.hpp"
#include "proxy/net/loop.hpp"

namespace sallyport::runtime {

class Monitor {
 public:
  // `services` and `keeper` must outlive it.
  Monitor(UniqueFd listener, const gateway::Services& services, audit::Keeper& keeper);
  ~Monitor();

 private:
  net::Task<> run(UniqueFd listener);
  net::Task<> host(UniqueFd socket, Endpoint from);
  net::Task<> serve(UniqueFd socket);

  const gateway::Services& services_;
  audit::Keeper& keeper_;
  net::Loop loop_;
  net::Signal told_to_stop_;
  net::Crowd callers_;
  std::thread thread_;
};

}  // namespace sallyport::runtime
