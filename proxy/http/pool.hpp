// One session's connections to origins, on one worker. Sessions share none: what one sandbox does to a
// connection can then neither stall another nor mix with its credentials.
#pragma once

#include <unordered_map>

#include "proxy/base/text.hpp"
#include "proxy/http/http2_connection.hpp"
#include "proxy/http/transport.hpp"
#include "proxy/net/tls.hpp"

namespace sallyport::http {

struct Origin {
  std::unique_ptr<OriginStream> stream;
  Endpoint peer;
};

// It must outlive the streams that it gives out.
class Pool {
 public:
  Pool(net::Tls& tls, const net::Limits& limits, const net::Allowance& allowance, std::shared_ptr<WindowBudget> budget)
      : tls_(tls), limits_(limits), allowance_(allowance), budget_(std::move(budget)) {}

  // A stream for `request`, whose scheme and authority are the judged ones, to one of the route's addresses.
  // Under https, the origin has been verified for `host`. `fresh` passes over idle HTTP/1 connections.
  Task<Outcome<Origin>> open(const net::Route& route, const Host& host, const RequestHead& request, bool fresh);
  // Closes what has been idle too long or was closed by its origin; all that is idle, while descriptors are scarce.
  void sweep(net::Instant now);
  bool empty() const { return origins_.empty(); }

 private:
  struct Idle {
    net::Dialled link;
    net::Instant expires;
  };
  struct Shared;
  struct Known {
    std::vector<Idle> idle;
    std::vector<std::shared_ptr<Shared>> shared;
    bool speaks_only_http1 = false;
    std::size_t dialling = 0;
    net::Signal dialled;
  };
  struct Need;
  class Dialling;
  class Lease;

  std::optional<Origin> reuse(const std::shared_ptr<Known>& known, const Need& need);
  Task<Outcome<Origin>> connect(std::shared_ptr<Known> known, const Need& need);
  Origin lease(const std::shared_ptr<Known>& known, const Need& need, net::Dialled link, bool reused);
  static Task<> keep_running(std::shared_ptr<Known> known, std::shared_ptr<Shared> shared);

  net::Tls& tls_;
  const net::Limits& limits_;
  const net::Allowance& allowance_;
  std::shared_ptr<WindowBudget> budget_;
  // By authority, and for plain HTTP the scheme too: with the peer's address, all that made a connection trustworthy.
  std::unordered_map<std::string, std::shared_ptr<Known>, TextHash, std::equal_to<>> origins_;
  std::size_t idle_count_ = 0;
  net::TaskSet running_;
};

}  // namespace sallyport::http
