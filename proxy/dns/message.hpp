// Reads a DNS query and writes its reply (RFC 1035, with RFC 6891's OPT record).
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/base/address.hpp"

namespace sallyport::dns {

enum class Rcode : std::uint8_t {
  ok = 0,
  format_error = 1,
  server_failure = 2,
  no_name = 3,
  not_implemented = 4,
  refused = 5
};

constexpr std::uint16_t type_a = 1;

struct Query {
  std::string_view header;    // Borrowed from the packet,
  std::string_view question;  // as is this, which is empty if it cannot be read.
  Rcode problem = Rcode::ok;
  std::string name;  // Labels joined by dots. A dot or backslash inside a label has a backslash before it.
  std::uint16_t type = 0;
  bool has_opt = false;
};

// Nothing for a packet that gets no reply: one too short to have an id, or itself a reply.
std::optional<Query> parse_query(std::string_view packet);
std::string write_reply(const Query& query, Rcode rcode, std::optional<IpAddress> answer);

}  // namespace sallyport::dns
