// Keeps the secrets that a request carried out of its reply.
#pragma once

#include "proxy/credentials/reply_stages.hpp"

namespace sallyport::credentials {

// Takes out of a request each offer of an encoding that would hide the reply's text.
void offer_readable_encodings(http::RequestHead& request);

class Redaction {
 public:
  Watch watch;

  void clean(http::ResponseHead& head);
  // The stage to read the body from. It may change the length in `head`, and refuses a body that it cannot search.
  Task<Outcome<http::Source*>> open(const http::RequestHead& request, http::ResponseHead& head, http::Source& body);

 private:
  Task<Outcome<http::Source*>> open_small(Compression kind, http::ResponseHead& head, http::Source& body);

  std::optional<PlainStage> plain_;
  std::unique_ptr<WholeBody> whole_;
  std::unique_ptr<http::Source> stage_;
};

}  // namespace sallyport::credentials
