// One request on an HTTP/2 connection to an origin.
#pragma once

#include "proxy/http/http2_connection.hpp"

namespace sallyport::http {

class Http2Origin final : public OriginStream {
 public:
  explicit Http2Origin(Http2Connection& connection) : stream_(connection) {}

  void send_head(const RequestHead& head) override;
  Task<bool> write(Piece piece) override { return stream_.write(piece); }
  Task<Outcome<ResponseHead>> read_head() override;
  Task<Outcome<Piece>> read() override { return stream_.read(); }
  bool ready() override { return stream_.ready(); }

 private:
  Http2Stream stream_;
  bool asked_for_head_ = false;
};

}  // namespace sallyport::http
