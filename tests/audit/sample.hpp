// A session and an event with every field set.
#pragma once

#include "proxy/audit/event.hpp"

namespace sallyport::audit {

inline SessionFacts sample_session() {
  return {0, "s1", "red", "agent", "c0ffee", {{"team", "équipe"}, {"empty", ""}}, {{"org", "acme"}}};
}

inline Event sample_event(const SessionFacts& session) {
  return {.id = {0xab, 7},
          .action = Action::denied,
          .reason = Reason::token_misuse,
          .time_ms = 1772357400250,
          .session = &session,
          .client = *Endpoint::parse("127.0.0.1:40000"),
          .scheme = "https",
          .host = "api.example.com",
          .port = 8443,
          .method = "POST",
          .path = "/orgs/acme/x",
          .http_version = "1.1",
          .rule = "orgs",
          .account = "acme",
          .credential = "api",
          .foreign_fingerprint = "f00d",
          .address = IpAddress::parse("2001:db8::1"),
          .status = 403,
          .bytes_out = 5'000'000'000,
          .bytes_in = 2,
          .duration_ms = 12,
          .message = "Not here."};
}

}  // namespace sallyport::audit
