#include "policy/patterns/host_pattern.hpp"

#include <algorithm>

#include "policy/file/yaml.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

constexpr auto npos = std::string_view::npos;

bool is_wild(std::string_view label) {
  return label == "*" || label == HostPattern::account_label;
}

std::string_view take_last_label(std::string_view& name) {
  const std::size_t dot = name.rfind('.');
  const std::string_view label = name.substr(dot + 1);
  name = name.substr(0, dot == npos ? 0 : dot);
  return label;
}

// What precedes `domain` in a name that ends with it.
std::string_view front_of(std::string_view name, std::string_view domain) {
  return domain.empty() ? name : name.substr(0, name.size() - domain.size() - 1);
}

// Where the colon before the port is. IPv6 has a port only after a bracket or a prefix length.
std::size_t find_port(std::string_view text) {
  if (const std::size_t end = text.find_last_of("]/"); end != npos) return text.find(':', end);
  return std::ranges::count(text, ':') == 1 ? text.find(':') : npos;
}

Status parse_range(std::string_view text, HostPattern& pattern) {
  std::string range(text);
  if (range.starts_with('[')) std::erase_if(range, [](char c) { return c == '[' || c == ']'; });
  pattern.network = IpNetwork::parse(range);
  if (pattern.network) return Done{};
  if (!IpAddress::parse(range.substr(0, range.find('/')))) return Error{"a host has no path; put that in 'paths'"};
  return Error{concat(yaml::quote(text), " is not a range such as 192.0.2.0/24, with no bit set past its prefix")};
}

Status parse_wildcard(std::string_view text, HostPattern& pattern) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text == "*") return Error{"write '**' for every host"};
  if (text.ends_with('.')) return Error{"a host name cannot hold an empty label"};
  pattern.deep = text == "**" || text.starts_with("**.");
  if (pattern.deep) take_until(text, '.');
  // A literal label stands in for each wildcard, so that the rest is normalised as in a request.
  std::string sample = "x";
  std::vector<std::string_view> written;
  while (!text.empty()) {
    const std::string_view label = written.emplace_back(take_until(text, '.'));
    if (!is_wild(label) && label.find_first_of("*{}") != npos) {
      return Error{"in a host, '*' and {account} stand for one whole label, and '**' only for the first ones"};
    }
    sample += concat(".", is_wild(label) ? "x" : label);
  }
  const auto host = Host::parse(sample);
  if (!host || std::ranges::count(host->text(), '.') != std::ssize(written)) {
    return Error{"this is not a valid pattern for host names; write addresses as a range such as 192.0.2.0/24"};
  }
  std::string_view name = host->text();
  for (; !written.empty(); written.pop_back()) {
    const std::string_view label = take_last_label(name);
    if (is_wild(written.back()) || !pattern.labels.empty()) {
      pattern.labels.emplace_back(is_wild(written.back()) ? written.back() : label);
    } else {
      pattern.domain = concat(label, pattern.domain.empty() ? "" : ".", pattern.domain);
    }
  }
  return Done{};
}

Status parse_name(std::string_view text, HostPattern& pattern) {
  if (text.find('/') != npos) return parse_range(text, pattern);
  if (text.find_first_of("*{}") != npos) return parse_wildcard(text, pattern);
  const auto host = Host::parse(text);
  if (!host) return host.error();
  if (host->address()) {
    pattern.network = IpNetwork(*host->address());
  } else {
    pattern.domain = host->text();
  }
  return Done{};
}

// From right to left, with one `*` for the label that `**` needs at least.
std::vector<std::string_view> all_labels(const HostPattern& pattern) {
  std::vector<std::string_view> labels;
  for (std::string_view rest = pattern.domain; !rest.empty();) labels.push_back(take_last_label(rest));
  labels.insert(labels.end(), pattern.labels.begin(), pattern.labels.end());
  if (pattern.deep) labels.emplace_back("*");
  return labels;
}

}  // namespace

std::optional<Scheme> parse_scheme(std::string_view name) {
  for (const Scheme scheme : {Scheme::https, Scheme::http, Scheme::tls, Scheme::tcp}) {
    if (iequals(name, name_of(scheme))) return scheme;
  }
  return std::nullopt;
}

Result<HostPattern> HostPattern::parse(std::string_view text, Effect effect) {
  HostPattern pattern;
  if (text.find('@') != npos) return Error{"a host has no login; use a credential"};
  if (const std::size_t end = text.find("://"); end != npos) {
    pattern.scheme = parse_scheme(text.substr(0, end));
    if (!pattern.scheme) return Error{"the scheme must be https, http, tls or tcp"};
    text.remove_prefix(end + 3);
  }
  if (text.ends_with('/')) text.remove_suffix(1);
  const std::size_t colon = find_port(text);
  if (colon != npos) {
    const auto port = parse_decimal(text.substr(colon + 1));
    if (!port || *port == 0 || *port > 65535) return Error{"a port is a number from 1 to 65535"};
    pattern.port = static_cast<std::uint16_t>(*port);
  }
  if (const Status status = parse_name(text.substr(0, colon), pattern); !status) return status.error();
  if (effect == Effect::deny) return pattern;
  pattern.scheme = pattern.scheme.value_or(Scheme::https);
  if (pattern.port == 0) pattern.port = default_port(*pattern.scheme);
  if (pattern.port == 0) return Error{"tcp:// needs a port"};
  if (pattern.scheme == Scheme::tcp && pattern.is_wildcard()) return Error{"tcp:// takes no wildcard"};
  return pattern;
}

bool HostPattern::has_account() const {
  return std::ranges::find(labels, account_label) != labels.end();
}

bool HostPattern::matches(const Host& host) const {
  if (network || host.address()) return network && host.address() && network->contains(*host.address());
  const std::string_view name = host.text();
  if (!is_wildcard()) return name == domain;
  if (name.size() <= domain.size() || !name.ends_with(domain)) return false;
  std::string_view front = front_of(name, domain);
  if (!domain.empty() && name[front.size()] != '.') return false;
  for (const std::string& label : labels) {
    const std::string_view actual = take_last_label(front);
    if (actual.empty() || (!is_wild(label) && actual != label)) return false;
  }
  return deep != front.empty();
}

std::string_view HostPattern::label_of(std::string_view name, std::size_t index) const {
  std::string_view front = front_of(name, domain);
  for (std::size_t i = 0; i < index; ++i) take_last_label(front);
  return take_last_label(front);
}

bool HostPattern::overlaps(const HostPattern& other) const {
  if (port != 0 && other.port != 0 && port != other.port) return false;
  if (network || other.network) {
    return network && other.network &&
           (network->contains(other.network->base()) || other.network->contains(network->base()));
  }
  const auto ours = all_labels(*this);
  const auto theirs = all_labels(other);
  for (std::size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
    if (!is_wild(ours[i]) && !is_wild(theirs[i]) && ours[i] != theirs[i]) return false;
  }
  return ours.size() == theirs.size() || (ours.size() < theirs.size() ? deep : other.deep);
}

}  // namespace sallyport::policy
