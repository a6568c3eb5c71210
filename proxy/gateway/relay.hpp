// Carries one request to an origin and its response back, with a pump for each way.
#pragma once

#include "proxy/credentials/spending.hpp"
#include "proxy/gateway/bodies.hpp"

namespace sallyport::gateway {

class Relay {
 public:
  Relay(http::ClientStream& client, RequestBody& request_body, credentials::Spending& spending,
        http::OriginStream& origin, Checkpoint& checkpoint, const net::Limits& limits)
      : client_(client),
        origin_(origin),
        spending_(spending),
        request_body_(spending.upload(request_body)),
        response_body_(origin, checkpoint),
        checkpoint_(checkpoint),
        limits_(limits) {}

  // The event's status is set once the client has been sent a final head.
  Task<Outcome<Done>> run(const http::RequestHead& outgoing);

 private:
  Task<Outcome<bool>> pump(http::Source& from, http::Sink& to, std::optional<http::Piece> first);
  Task<Outcome<bool>> respond();
  std::uint16_t status() const { return checkpoint_.event.status; }
  net::Instant deadline() const;

  http::ClientStream& client_;
  http::OriginStream& origin_;
  credentials::Spending& spending_;
  http::Source& request_body_;
  ResponseBody response_body_;
  Checkpoint& checkpoint_;
  const net::Limits& limits_;
  net::Signal changed_;
  net::Instant last_progress_;
};

}  // namespace sallyport::gateway
