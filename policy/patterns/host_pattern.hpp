// A rule's `host`: a scheme, a port, and a name, a wildcard or a range of addresses.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/request.hpp"

namespace sallyport::policy {

enum class Effect : std::uint8_t { allow, deny };

constexpr bool is_stream(Scheme scheme) {
  return scheme == Scheme::tls || scheme == Scheme::tcp;
}

std::optional<Scheme> parse_scheme(std::string_view name);

struct HostPattern {
  static constexpr std::string_view account_label = "{account}";

  std::optional<Scheme> scheme;  // Nothing for every scheme.
  std::uint16_t port = 0;        // 0 for every port.
  bool deep = false;             // It starts with `**`.
  std::optional<IpNetwork> network;
  std::string domain;               // The labels after the last wildcard, or the whole name.
  std::vector<std::string> labels;  // Those before `domain`, from right to left: `*`, {account} or literal.

  static Result<HostPattern> parse(std::string_view text, Effect effect);

  bool is_wildcard() const { return deep || !labels.empty(); }
  bool is_everything() const { return deep && labels.empty() && domain.empty(); }
  bool has_account() const;
  bool covers(Scheme request_scheme, std::uint16_t request_port) const {
    return (!scheme || *scheme == request_scheme) && (port == 0 || port == request_port);
  }
  // A wildcard matches names only.
  bool matches(const Host& host) const;
  // The label of a matching name that `labels[index]` stands for.
  std::string_view label_of(std::string_view name, std::size_t index) const;
  // Whether some host and port match both, whatever the schemes.
  bool overlaps(const HostPattern& other) const;
  bool operator==(const HostPattern&) const = default;
};

}  // namespace sallyport::policy
