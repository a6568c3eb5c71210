// A destination's host in its one canonical spelling, and the same with a port.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/base/address.hpp"
#include "proxy/base/result.hpp"

namespace sallyport {

// A name (lower case, A-labels, no trailing dot) or an IP address.
class Host {
 public:
  Host() = default;
  explicit Host(IpAddress address) : text_(address.text()), address_(address) {}
  // IPv6 may stand with or without brackets. Other spellings of an address (one number, octal, hex,
  // fewer than four parts) are errors.
  static Result<Host> parse(std::string_view text);

  // IPv6 has no brackets here.
  const std::string& text() const { return text_; }
  const std::optional<IpAddress>& address() const { return address_; }
  bool empty() const { return text_.empty(); }
  bool operator==(const Host& other) const { return text_ == other.text_; }

 private:
  std::string text_;
  std::optional<IpAddress> address_;
};

struct Authority {
  Host host;
  std::uint16_t port = 0;

  // HOST[:PORT]. With a `default_port` of 0 the port is required.
  static Result<Authority> parse(std::string_view text, std::uint16_t default_port);
  // As a URL has it: brackets around IPv6, and no port where it is `default_port`.
  std::string text(std::uint16_t default_port = 0) const;
  bool operator==(const Authority&) const = default;
};

}  // namespace sallyport
