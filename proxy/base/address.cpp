#include "proxy/base/address.hpp"

#include <arpa/inet.h>

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport {
namespace {

IpAddress::Bytes masked(IpAddress::Bytes bytes, unsigned bits) {
  for (unsigned i = bits / 8; i < bytes.size(); ++i) {
    bytes[i] &= i == bits / 8 ? static_cast<std::uint8_t>(0xff00U >> (bits % 8)) : std::uint8_t{0};
  }
  return bytes;
}

}  // namespace

IpAddress IpAddress::from_v4(std::uint32_t value) {
  Bytes bytes{};
  bytes[10] = bytes[11] = 0xff;
  for (std::size_t i = 0; i < 4; ++i) bytes[12 + i] = static_cast<std::uint8_t>(value >> (24 - 8 * i));
  return IpAddress(bytes);
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  if (text.size() >= INET6_ADDRSTRLEN || text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  in_addr v4{};
  if (inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return from_v4(ntohl(v4.s_addr));
  Bytes bytes{};
  if (inet_pton(AF_INET6, terminated.c_str(), bytes.data()) == 1) return IpAddress(bytes);
  return std::nullopt;
}

bool IpAddress::is_v4() const {
  constexpr std::array<std::uint8_t, 12> mapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(mapped.begin(), mapped.end(), bytes_.begin());
}

std::uint32_t IpAddress::v4() const {
  std::uint32_t value = 0;
  for (std::size_t i = 12; i < 16; ++i) value = value << 8 | bytes_[i];
  return value;
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> out{};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes_[is_v4() ? 12 : 0], out.data(), out.size());
  return out.data();
}

std::optional<IpNetwork> IpNetwork::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto address = IpAddress::parse(text.substr(0, slash));
  if (!address) return std::nullopt;
  IpNetwork network(*address);
  if (slash == std::string_view::npos) return network;
  const unsigned offset = text.find(':') == std::string_view::npos ? 96 : 0;
  const auto bits = parse_decimal(text.substr(slash + 1));
  if (!bits || *bits > 128 - offset) return std::nullopt;
  network.bits_ = static_cast<unsigned>(*bits) + offset;
  if (masked(address->bytes(), network.bits_) != address->bytes()) return std::nullopt;
  return network;
}

bool IpNetwork::contains(IpAddress address) const {
  return address.is_v4() == base_.is_v4() && masked(address.bytes(), bits_) == base_.bytes();
}

std::string IpNetwork::text() const {
  return concat(base_.text(), "/", std::to_string(prefix_length()));
}

std::optional<Endpoint> Endpoint::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (bracketed != (host.find(':') != std::string_view::npos)) return std::nullopt;
  const auto address = IpAddress::parse(host);
  const auto port = parse_decimal(text.substr(colon + 1));
  if (!address || !port || *port > 65535) return std::nullopt;
  return Endpoint{*address, static_cast<std::uint16_t>(*port)};
}

std::string Endpoint::text() const {
  const std::string host = address.is_v4() ? address.text() : concat("[", address.text(), "]");
  return concat(host, ":", std::to_string(port));
}

}  // namespace sallyport
