// Verifies a signed request within the limits on held bodies, since some signatures take the whole body's hash.
#pragma once

#include "proxy/credentials/spending.hpp"
#include "proxy/gateway/body_holder.hpp"

namespace sallyport::gateway {

// What was read counts against the session's budget for as long as this lasts.
class SignatureCheck final : private http::Source {
 public:
  SignatureCheck(const Connection& connection, http::Source& body)
      : limits_(connection.worker.services.limits), body_(body), charge_(connection) {}

  Task<Outcome<Done>> run(credentials::Spending& spending, const http::RequestHead& received);

 private:
  Task<Outcome<http::Piece>> read() override;
  bool ready() override { return body_.ready(); }

  const net::Limits& limits_;
  http::Source& body_;
  Charge charge_;
};

}  // namespace sallyport::gateway
