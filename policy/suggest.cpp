#include "policy/suggest.hpp"

#include <algorithm>

#include "policy/services/service.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

constexpr std::size_t longest_path = 200;
constexpr std::size_t longest_word = 100;

// Text that means only itself in YAML's double quotes, in a pattern and on a terminal.
bool is_plain(std::string_view text, std::string_view punctuation) {
  return !text.empty() && text.size() <= longest_word && std::ranges::all_of(text, [&](char c) {
    return is_alpha(c) || is_digit(c) || punctuation.find(c) != std::string_view::npos;
  });
}

// The path itself, or up to the first segment that origins read in several ways. Two patterns have `", "` between them.
std::string path_pattern(std::string_view path) {
  path = path.substr(0, path.find('?'));
  if (path.starts_with('/')) path.remove_prefix(1);
  std::string pattern;
  while (!path.empty()) {
    const auto segment = percent_decode(take_until(path, '/'));
    const std::size_t slash = segment ? segment->find('/') : std::string::npos;
    if (slash != std::string::npos && is_plain(segment->substr(0, slash), "-._@")) {
      const std::string start = concat(pattern, "/", segment->substr(0, slash));
      return concat(start, "%2F*/**\", \"", start, "/**");
    }
    if (!segment || segment->empty() || segment->find_first_of("/\\;") != std::string::npos) return pattern + "/**";
    const std::string written = is_plain(*segment, "-._~@:+=,") ? *segment : percent_encode(*segment);
    if (pattern.size() + written.size() > longest_path) return pattern + "/**";
    pattern += concat("/", written);
  }
  return pattern.empty() ? "/" : pattern;
}

bool serves(const HostGroup& group, const Host& host) {
  return std::ranges::any_of(
      group.names, [&](const std::string& name) { return HostPattern::parse(name, Effect::allow)->matches(host); });
}

// A service is the narrower rule, since it bounds methods, paths and credentials too.
Suggestion service_rule(const Refused& refused) {
  const auto host = Host::parse(refused.host);
  if (!host || refused.scheme != Scheme::https || (refused.port != 0 && refused.port != default_port(Scheme::https)))
    return {};
  for (const std::string_view name : built_in_service_names()) {
    const auto service = built_in_service(name);
    const auto is_own = [&](const HostGroup& group) { return !group.anonymous && serves(group, *host); };
    if (service->fallback || std::ranges::none_of(service->hosts, is_own)) continue;
    const std::string accounts =
        service->accounts_are.empty() ? "" : concat(", accounts: [\"", service->accounts_are, "\"]");
    return {true, concat("- {service: ", name, accounts, "}")};
  }
  return {};
}

Suggestion allow_rule(const Refused& refused) {
  const auto host = Host::parse(refused.host);
  if (!host) return {};
  const std::uint16_t usual = default_port(refused.scheme);
  const std::string scheme = refused.scheme == Scheme::https ? "" : concat(name_of(refused.scheme), "://");
  const Authority authority{*host, refused.port == 0 ? usual : refused.port};
  std::string rule = concat("- {host: \"", scheme, authority.text(usual), "\"");
  const bool is_http = refused.scheme == Scheme::https || refused.scheme == Scheme::http;
  if (is_http && !refused.method.empty() && refused.method != "CONNECT") {
    const std::string method = upper(refused.method);
    if (!is_plain(method, "-_") || !is_alpha(method.front()) || method == "NULL") return {};
    rule += concat(", methods: [", method, "]");
    if (refused.reason != Reason::host_not_allowed) rule += concat(", paths: [\"", path_pattern(refused.path), "\"]");
  }
  if (is_plain(refused.credential, "-._")) rule += concat(", credential: \"", refused.credential, "\"");
  return {true, rule + "}"};
}

std::string advice(const Refused& refused) {
  switch (refused.reason) {
    case Reason::account_not_allowed:
      if (refused.account.empty()) return "the request must name an account that the rule's `accounts` lists";
      if (!is_plain(refused.account, "-._@/:+")) return "add the account to the rule's `accounts`, if it is yours";
      return concat("add \"", refused.account, "\" to the rule's `accounts`, if that account is yours");
    case Reason::condition_not_met:
      return "the request must meet the rule's conditions on its query, headers and body";
    case Reason::denied_by_rule:
      return "a deny rule beats every allow rule: narrow or remove it";
    case Reason::foreign_credential:
      return "send the session's token instead, or give the rule `foreign_credentials: strip` or `pass`";
    case Reason::token_misuse:
      return "a token works only under a rule that names its `credential`, in a place that the credential's `in` lists";
    case Reason::missing_token:
      return "send the token from the credential's `env` variable, or give the credential `inject`";
    case Reason::address_not_allowed:
      return "if the host is meant to be private, add its range to the rule's `networks`";
    case Reason::too_large:
      return "raise the rule's `max_body`, or for a large head the configuration's `limits`";
    case Reason::limit_exceeded:
      return "raise the policy's `limits`";
    default:
      return "";
  }
}

}  // namespace

Suggestion suggest(const Refused& refused) {
  const bool no_rule = refused.reason == Reason::host_not_allowed || refused.reason == Reason::path_not_allowed ||
                       refused.reason == Reason::method_not_allowed;
  if (refused.foreign && (no_rule || refused.reason == Reason::account_not_allowed ||
                          refused.reason == Reason::condition_not_met || refused.reason == Reason::denied_by_rule)) {
    return {false, "it carries a foreign key, not one of the session's tokens: find out whose before you allow more"};
  }
  if (refused.reason == Reason::condition_not_met && !refused.refs.empty()) {
    return {false, concat("the rule's `git.refs` must cover ", printable(refused.refs.substr(0, longest_path)),
                          refused.refs.size() > longest_path ? "..." : "",
                          "; a deletion also needs `git.delete`, and a push option `git.options`")};
  }
  if (refused.reason == Reason::host_not_allowed) {
    if (Suggestion rule = service_rule(refused); rule.is_rule) return rule;
  }
  if (!refused.service.empty() &&
      (refused.reason == Reason::path_not_allowed || refused.reason == Reason::method_not_allowed ||
       refused.reason == Reason::condition_not_met)) {
    const std::string show = concat("see: sallyport policy services ", printable(refused.service));
    if (refused.action.empty()) return {false, concat("it is in none of the actions that the rule lists; ", show)};
    return {false,
            concat("it needs the action `", printable(refused.action), "` and must meet its conditions; ", show)};
  }
  if (no_rule) return allow_rule(refused);
  return {false, advice(refused)};
}

}  // namespace sallyport::policy
