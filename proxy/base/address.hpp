// IP addresses, ranges and endpoints as plain values.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sallyport {

// IPv4 is held in its IPv6-mapped form, so ::ffff:10.0.0.1 and 10.0.0.1 are one address.
class IpAddress {
 public:
  using Bytes = std::array<std::uint8_t, 16>;

  IpAddress() = default;
  explicit IpAddress(const Bytes& bytes) : bytes_(bytes) {}
  static IpAddress from_v4(std::uint32_t value);
  // Four decimal parts, or IPv6 without brackets or zone.
  static std::optional<IpAddress> parse(std::string_view text);

  bool is_v4() const;
  std::uint32_t v4() const;
  const Bytes& bytes() const { return bytes_; }
  std::string text() const;
  auto operator<=>(const IpAddress&) const = default;

 private:
  Bytes bytes_{};
};

class IpNetwork {
 public:
  IpNetwork() = default;
  explicit IpNetwork(IpAddress single) : base_(single) {}
  // ADDRESS/BITS with no bit set past the prefix, or one address.
  static std::optional<IpNetwork> parse(std::string_view text);

  // An IPv6 range holds no IPv4 address, however wide it is.
  bool contains(IpAddress address) const;
  IpAddress base() const { return base_; }
  // Counted in the address's own family: 24 for 192.0.2.0/24.
  unsigned prefix_length() const { return base_.is_v4() ? bits_ - 96 : bits_; }
  std::string text() const;
  auto operator<=>(const IpNetwork&) const = default;

 private:
  IpAddress base_;
  unsigned bits_ = 128;
};

struct Endpoint {
  IpAddress address;
  std::uint16_t port = 0;

  // 192.0.2.1:443 or [2001:db8::1]:443. Port 0 is accepted: a listener then takes a free one.
  static std::optional<Endpoint> parse(std::string_view text);
  std::string text() const;
  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace sallyport
