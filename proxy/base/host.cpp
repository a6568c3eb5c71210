#include "proxy/base/host.hpp"

#include <idn2.h>

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport {
namespace {

constexpr std::size_t longest_name = 253;
constexpr std::size_t longest_label = 63;
constexpr std::size_t longest_unicode_name = 1024;

std::optional<std::string> to_ascii(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; })) return lower(text);
  if (text.size() > longest_unicode_name || std::ranges::any_of(text, is_control)) return std::nullopt;
  char* converted = nullptr;
  if (idn2_to_ascii_8z(std::string(text).c_str(), &converted, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) != IDN2_OK) {
    return std::nullopt;
  }
  std::string name = lower(converted);
  idn2_free(converted);
  return name;
}

bool has_valid_labels(std::string_view name) {
  std::size_t length = 0;
  for (const char c : name) {
    if (c == '.' && length > 0) {
      length = 0;
    } else if (!(is_alpha(c) || is_digit(c) || c == '-' || c == '_') || ++length > longest_label) {
      return false;
    }
  }
  return length > 0 && name.size() <= longest_name;
}

// Browsers and inet_aton read such a name as an IPv4 address.
bool ends_in_number(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  if (last.starts_with("0x")) return std::ranges::all_of(last.substr(2), [](char c) { return hex_value(c) >= 0; });
  return std::ranges::all_of(last, is_digit);
}

Error bad(std::string_view text, std::string_view what) {
  return Error{concat("'", printable(text.substr(0, longest_name)), "' ", what)};
}

}  // namespace

Result<Host> Host::parse(std::string_view text) {
  if (text.find(':') != std::string_view::npos) {
    const bool bracketed = text.starts_with('[') && text.ends_with(']');
    const auto address = IpAddress::parse(bracketed ? text.substr(1, text.size() - 2) : text);
    if (!address) return bad(text, "is not a valid IPv6 address");
    return Host(*address);
  }
  auto name = to_ascii(text);
  if (name && name->ends_with('.')) name->pop_back();
  if (!name || !has_valid_labels(*name)) return bad(text, "is not a valid host name");
  if (ends_in_number(*name)) {
    const auto address = IpAddress::parse(*name);
    if (!address) return bad(text, "is not an IPv4 address in four decimal parts");
    return Host(*address);
  }
  Host host;
  host.text_ = std::move(*name);
  return host;
}

Result<Authority> Authority::parse(std::string_view text, std::uint16_t default_port) {
  const std::size_t host_end = text.starts_with('[') ? text.find(']') : 0;
  const std::size_t colon = text.find(':', host_end);
  std::optional<std::uint64_t> port = default_port;
  if (colon != std::string_view::npos) port = parse_decimal(text.substr(colon + 1));
  if (!port || *port == 0 || *port > 65535) return bad(text, "needs a port from 1 to 65535");
  auto host = Host::parse(text.substr(0, colon));
  if (!host) return host.error();
  return Authority{std::move(*host), static_cast<std::uint16_t>(*port)};
}

std::string Authority::text(std::uint16_t default_port) const {
  std::string out = host.address() && !host.address()->is_v4() ? concat("[", host.text(), "]") : host.text();
  if (port != default_port) out += concat(":", std::to_string(port));
  return out;
}

}  // namespace sallyport
