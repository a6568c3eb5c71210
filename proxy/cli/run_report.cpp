#include "proxy/cli/run_report.hpp"

#include <algorithm>

#include "policy/suggest.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::cli {
namespace {

constexpr std::size_t max_kept = 200;
constexpr std::size_t max_shown = 20;
constexpr std::size_t max_quoted_bytes = 256;

std::string quoted(std::string_view text) {
  return concat(printable(text.substr(0, max_quoted_bytes)), text.size() > max_quoted_bytes ? "..." : "");
}

policy::Scheme scheme_of(const audit::Event& event) {
  for (const auto scheme : {policy::Scheme::http, policy::Scheme::tls, policy::Scheme::tcp}) {
    if (event.scheme == name_of(scheme)) return scheme;
  }
  return policy::Scheme::https;
}

std::string subject_of(const audit::Event& event) {
  if (event.kind == audit::Kind::dns) return "the name " + quoted(event.host);
  if (event.host.empty()) return "a request";
  const policy::Scheme scheme = scheme_of(event);
  const bool is_v6 = event.host.find(':') != std::string_view::npos;
  const bool usual_port = event.port == 0 || event.port == default_port(scheme);
  return concat(event.method.empty() || event.method == "CONNECT" ? "" : quoted(event.method) + " ", name_of(scheme),
                "://", is_v6 ? "[" : "", quoted(event.host), is_v6 ? "]" : "",
                usual_port ? "" : ":" + std::to_string(event.port), quoted(event.path));
}

// The gateway, or the origin, could not do what the policy allows.
bool is_failure(Reason reason) {
  return reason == Reason::upstream_failed || reason == Reason::secret_unavailable ||
         reason == Reason::audit_unavailable;
}

std::string advice_for(const audit::Event& event) {
  const bool is_name = event.kind == audit::Kind::dns;
  const policy::Suggestion suggestion = policy::suggest(
      {is_name ? policy::Scheme::https : scheme_of(event), event.host, is_name ? std::uint16_t{0} : event.port,
       is_name ? "" : event.method, event.path, event.account, event.reason, event.service, event.service_action,
       event.credential, event.refs, event.action == audit::Action::denied && !event.foreign_fingerprint.empty()});
  if (suggestion.text.empty()) return quoted(event.message);
  return concat(suggestion.is_rule ? "to allow it, add under `allow`: " : "", suggestion.text);
}

}  // namespace

void RefusalReport::note(const audit::Event& event) {
  const bool is_name = event.kind == audit::Kind::dns;
  if (event.reason == Reason::none && !event.credential.empty()) {
    // git and others send their token only after a challenge, which is then nothing to report.
    const std::string challenge = concat("refused ", subject_of(event), " (", name_of(Reason::missing_token), ")");
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [&](const Entry& entry) { return entry.line == challenge; });
  }
  if (event.reason == Reason::none || event.reason == Reason::aborted || (is_name && event.host.ends_with(".arpa"))) {
    return;
  }
  const char* verb = is_failure(event.reason) ? "failed: " : "refused ";
  if (event.reason == Reason::secret_redacted) verb = "took a secret out of the reply to ";
  const bool names_rule = event.reason == Reason::denied_by_rule && !event.rule.empty();
  const std::string subject =
      event.host.empty() && event.count > 1 ? std::string("a flood of requests") : subject_of(event);
  std::string line = concat(event.action == audit::Action::observed ? "would refuse " : verb, subject, " (",
                            name_of(event.reason), names_rule ? ": " + quoted(event.rule) : "", ")");
  const std::lock_guard lock(mutex_);
  if (const auto known = std::ranges::find(entries_, line, &Entry::line); known != entries_.end()) {
    known->count += event.count;
  } else if (entries_.size() < max_kept) {
    entries_.push_back({std::move(line), advice_for(event), is_name ? lower(event.host) : "", event.count});
  } else {
    left_out_ += event.count;
  }
}

bool RefusalReport::is_suffix_try(const std::string& name, const policy::Binding& binding,
                                  std::string_view search_domains) const {
  while (!search_domains.empty()) {
    const std::string suffix = "." + lower(take_until(search_domains, ' '));
    if (!name.ends_with(suffix)) continue;
    const auto stem = Host::parse(name.substr(0, name.size() - suffix.size()));
    if (!stem) continue;
    if (binding.look_up(*stem).resolves() || std::ranges::count(entries_, stem->text(), &Entry::name) > 0) return true;
  }
  return false;
}

std::string RefusalReport::text(const policy::Binding& binding, std::string_view search_domains,
                                const std::string& session) {
  const std::lock_guard lock(mutex_);
  std::string text;
  std::size_t shown = 0;
  std::uint64_t more = left_out_;
  for (const Entry& entry : entries_) {
    if (is_suffix_try(entry.name, binding, search_domains)) continue;
    if (++shown > max_shown) {
      more += entry.count;
      continue;
    }
    // One look-up is several queries, so their number says nothing.
    const bool counted = entry.count > 1 && entry.name.empty();
    text += concat("sallyport: ", entry.line, counted ? concat(", ", std::to_string(entry.count), " times") : "", "\n");
    if (!entry.advice.empty()) text += concat("  ", entry.advice, "\n");
  }
  if (more > 0) {
    text += concat("sallyport: and ", std::to_string(more), " more; see: sallyport audit query --denied --session ",
                   session, "\n");
  }
  return text;
}

}  // namespace sallyport::cli
