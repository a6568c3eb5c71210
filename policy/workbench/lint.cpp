#include "policy/workbench/lint.hpp"

#include <set>

namespace sallyport::policy::review {
namespace {

using enum Facet::Kind;

constexpr std::size_t most_named = 5;
constexpr std::uint16_t dns_port = 53, dns_over_tls_port = 853;

constexpr std::string_view known_methods[] = {
    "GET",      "HEAD",      "POST",  "PUT",        "PATCH",  "DELETE", "OPTIONS",  "TRACE",     "WEBSOCKET", "QUERY",
    "PROPFIND", "PROPPATCH", "MKCOL", "MKCALENDAR", "COPY",   "MOVE",   "LOCK",     "UNLOCK",    "REPORT",    "SEARCH",
    "PURGE",    "LIST",      "MERGE", "LINK",       "UNLINK", "ACL",    "CHECKOUT", "MKACTIVITY"};
constexpr std::string_view reading_methods[] = {"GET", "HEAD", "OPTIONS", "TRACE", "PROPFIND", "LIST"};
constexpr std::string_view resolvers[] = {"dns.google",
                                          "dns.google.com",
                                          "cloudflare-dns.com",
                                          "mozilla.cloudflare-dns.com",
                                          "chrome.cloudflare-dns.com",
                                          "security.cloudflare-dns.com",
                                          "family.cloudflare-dns.com",
                                          "one.one.one.one",
                                          "dns.quad9.net",
                                          "doh.opendns.com",
                                          "dns.nextdns.io",
                                          "dns.adguard-dns.com",
                                          "doh.cleanbrowsing.org",
                                          "dns.mullvad.net",
                                          "dns.alidns.com",
                                          "doh.pub",
                                          "1.1.1.1",
                                          "1.0.0.1",
                                          "8.8.8.8",
                                          "8.8.4.4",
                                          "9.9.9.9",
                                          "149.112.112.112",
                                          "2606:4700:4700::1111",
                                          "2001:4860:4860::8888"};
// Hosts on which anyone can have an account, and a request names it in its path.
constexpr std::string_view shared_hosts[] = {"github.com",
                                             "api.github.com",
                                             "gist.github.com",
                                             "uploads.github.com",
                                             "raw.githubusercontent.com",
                                             "codeload.github.com",
                                             "gitlab.com",
                                             "bitbucket.org",
                                             "api.bitbucket.org",
                                             "codeberg.org",
                                             "dev.azure.com",
                                             "huggingface.co",
                                             "s3.amazonaws.com",
                                             "storage.googleapis.com",
                                             "ghcr.io",
                                             "quay.io",
                                             "registry-1.docker.io",
                                             "hooks.slack.com",
                                             "discord.com",
                                             "api.telegram.org",
                                             "docs.google.com",
                                             "script.google.com",
                                             "pastebin.com",
                                             "webhook.site"};
// Segments that come before the account in such a path.
constexpr std::string_view common_segments[] = {
    "api",      "v1",     "v2",     "v3",       "v4",     "2.0",      "repos",    "repositories", "orgs",   "users",
    "projects", "groups", "models", "datasets", "spaces", "services", "webhooks", "storage",      "upload", "b"};

bool is_among(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

bool is_unread(const HostPattern& pattern) {
  return pattern.scheme && is_stream(*pattern.scheme);
}

bool matches_any(const HostPattern& pattern, const std::vector<Host>& hosts) {
  return std::ranges::any_of(hosts, [&](const Host& each) { return pattern.matches(each); });
}

std::vector<Host> hosts_of(std::span<const std::string_view> names) {
  std::vector<Host> hosts;
  for (const std::string_view name : names) hosts.push_back(*Host::parse(name));
  return hosts;
}

bool names_owner(const PathPattern& pattern) {
  const auto first = std::ranges::find_if_not(
      pattern.parts, [](const auto& part) { return is_among(common_segments, part.glob.literal()); });
  return first == pattern.parts.end() || first->glob.is_literal();
}

bool writes(const Box& box) {
  const Facet* methods = box.find(method);
  if (methods == nullptr || std::ranges::all_of(box.rule->hosts, is_unread)) return false;
  // A service's least powerful actions may read by POST.
  if (box.mount != nullptr && std::ranges::count(box.rule->use->service->default_actions, box.mount->route->action) > 0)
    return false;
  return std::ranges::any_of(methods->values, [](const Value& each) {
    return each.text == any_method || (is_among(known_methods, each.text) && !is_among(reading_methods, each.text));
  });
}

std::string first_of(const std::set<std::string>& all) {
  const std::vector<std::string> first(
      all.begin(), std::next(all.begin(), static_cast<std::ptrdiff_t>(std::min(all.size(), most_named))));
  return concat(joined(first),
                all.size() > most_named ? concat(" and ", std::to_string(all.size() - most_named), " more") : "");
}

class Linter {
 public:
  Linter(const Document& document, const std::string& file, const Setting& setting)
      : document_(document), file_(file), setting_(setting) {}

  Lint run(std::string_view text) && {
    check_whole(text);
    std::vector<Boxes> written;
    for (const Box& box : model_.boxes) {
      if (written.empty() || written.back().front()->rule->id != box.rule->id) written.emplace_back();
      written.back().push_back(&box);
      if (!box.denies() && std::ranges::any_of(box.rule->hosts, is_unread)) has_streams_ = true;
    }
    // Of two rules that say the same, the later one is the spare.
    std::ranges::stable_sort(written, std::greater<>(),
                             [](const Boxes& boxes) { return boxes.front()->rule->at.line; });
    for (const Boxes& boxes : written) {
      rule_ = boxes.front()->rule;
      if (*rule_->at.file != file_) continue;
      said_.clear();
      const bool live = check_use(boxes);
      for (const Box* box : boxes) {
        check_spelling(*box->rule);
        if (live && !box->denies()) check_reach(*box);
      }
    }
    std::ranges::stable_sort(lint_.warnings, {}, [](const Warning& warning) { return warning.at.line; });
    for (const auto& [how, hosts] : exits_) lint_.ways_out.push_back({first_of(hosts), std::string(how)});
    if (!lint_.ways_out.empty() && !document_.limits.upload) {
      lint_.ways_out.push_back({"all of these", "No limits.upload bounds the total that a session sends."});
    }
    return std::move(lint_);
  }

 private:
  void warn(std::string_view code, const std::string& message, std::string remedy) {
    if (!said_.insert(std::string(code)).second) return;
    lint_.warnings.push_back({code, symbols_.fill(concat("rule ", yaml::quote(rule_->id), " ", message)),
                              symbols_.fill(std::move(remedy)), rule_->id, rule_->at});
  }

  void check_whole(std::string_view text) {
    const auto line_of = [&](std::string_view key) {
      const auto at = yaml::checked([&] { return yaml::Tree(text, file_).root().get(key).at; });
      return at ? *at : yaml::Position();
    };
    if (document_.observes) {
      lint_.warnings.push_back({"observe-mode",
                                "mode is 'observe': requests that no rule allows are recorded and let through",
                                "remove 'mode' once the rules are complete", "", line_of("mode")});
      lint_.ways_out.push_back({"mode: observe", "Anything, to any public host that no deny rule names."});
    } else if (document_.allow_rules == 0) {
      lint_.warnings.push_back({"no-allow-rule", "there is no allow rule, so nothing is allowed",
                                "add one, or start from: sallyport policy init"});
    }
  }

  // False if the rule never matches.
  bool check_use(const Boxes& boxes) {
    const auto is_held = [&](const Cover& cover, const Cover::Filter& filter, std::string& holders) {
      Boxes used;
      if (!std::ranges::all_of(boxes, [&](const Box* box) { return cover.subtract(*box, filter, &used).empty(); }))
        return false;
      std::set<std::string> ids;
      for (const Box* box : used)
        ids.insert(concat(
            yaml::quote(box->rule->id), " (",
            *box->rule->at.file == file_ ? "line " + std::to_string(box->rule->at.line) : box->rule->at.text(), ")"));
      holders = first_of(ids);
      return true;
    };
    std::string holders;
    const bool allows = rule_->effect == Effect::allow;
    if (allows && is_held(denies_, {}, holders)) {
      warn("dead-rule", concat("never allows anything: all of it is denied by ", holders),
           "remove it, or narrow the deny rule");
      return false;
    }
    if (allows && has_streams_) std::ranges::for_each(boxes, [&](const Box* box) { check_streams(*box); });
    const auto stands_in = [&](const Box& other) {
      return other.rule->id != rule_->id && other.rule->foreign == rule_->foreign && !spare_.contains(other.rule->id) &&
             *other.rule->at.file == file_;
    };
    if (said_.empty() && is_held(allows ? allows_ : denies_, stands_in, holders)) {
      spare_.insert(rule_->id);
      warn("shadowed-rule", concat("adds nothing: all of it is ", allows ? "allowed" : "denied", " by ", holders),
           "remove it, or narrow the wider rule if this one is what you mean");
    }
    return true;
  }

  void check_streams(const Box& box) {
    for (const Box* other : allows_.near(box)) {
      for (const HostPattern& stream : other->rule->hosts) {
        const auto is_taken = [&](const HostPattern& ours) {
          return takes_over(stream, ours) && stream.overlaps(ours);
        };
        if (!is_unread(stream) || std::ranges::none_of(box.rule->hosts, is_taken)) continue;
        warn("unread-rule",
             concat("is never asked on ", text_of(stream), ": rule ", yaml::quote(other->rule->id),
                    " passes all of that traffic unread"),
             concat("remove the ", name_of(*stream.scheme), ":// rule, so that this one applies"));
      }
    }
  }

  void check_spelling(const Rule& rule) {
    for (const std::string& name : rule.methods) {
      if (is_among(known_methods, name)) continue;
      std::string remedy = concat("check the spelling", yaml::did_you_mean(name, known_methods));
      for (const std::string_view known : known_methods) {
        if (std::ranges::is_permutation(name, known)) remedy = concat("write ", known);
      }
      if (name == "CONNECT") remedy = "remove it: HTTPS needs no CONNECT, and a raw stream is a tls:// or tcp:// host";
      warn("unknown-method", concat("names the method ", yaml::quote(name), ", which no usual request has"), remedy);
    }
    const bool captures =
        rule.account_in_host || !rule.account_from.empty() ||
        std::ranges::any_of(rule.paths, [](const PathPattern& each) { return !each.accounts.empty(); });
    if (captures && rule.accounts.empty() && !rule.use && !rule.any_tenant) {
      warn("account-unbounded", "reads an account and has no 'accounts', so it matches every account",
           "list the accounts in 'accounts', or write '*' if all are meant");
    }
    for (const HostPattern& pattern : rule.hosts) {
      const bool tls_on_80 = pattern.scheme == Scheme::https && pattern.port == default_port(Scheme::http);
      if (tls_on_80 || (pattern.scheme == Scheme::http && pattern.port == default_port(Scheme::https))) {
        HostPattern meant = pattern;
        meant.scheme = tls_on_80 ? Scheme::http : Scheme::https;
        warn("scheme-and-port",
             tls_on_80 ? "means HTTPS on port 80, so it does not match plain HTTP"
                       : "means plain HTTP on port 443, so it does not match HTTPS",
             concat("write ", text_of(meant)));
      }
      const bool is_local = pattern.domain == "localhost" || pattern.domain.ends_with(".localhost");
      const auto has_loopback = [](const IpNetwork& range) {
        return range.contains(*IpAddress::parse("127.0.0.1")) || range.contains(*IpAddress::parse("::1"));
      };
      if (is_local && rule.effect == Effect::allow && std::ranges::none_of(rule.networks, has_loopback) &&
          std::ranges::none_of(setting_.private_networks, has_loopback)) {
        warn("localhost",
             "names localhost: clients keep that name inside the sandbox, and the gateway refuses its own loopback",
             "a server in the sandbox needs no rule; for one beside the gateway, use another name and add its address "
             "to 'networks'");
      }
    }
  }

  void check_reach(const Box& box) {
    const Rule& rule = *box.rule;
    const bool owned = !rule.accounts.empty() && std::ranges::none_of(rule.accounts, &Glob::is_unbounded);
    if (rule.use) {
      const Service& service = *rule.use->service;
      if (services_.insert(&service).second && !service.gets_out.empty())
        lint_.ways_out.push_back({"service " + service.name, service.gets_out});
      if (!owned && !service.accounts_are.empty() && !service.needs_host() && rule.use->base.empty()) {
        warn("any-account", concat("reaches every account on ", service.name, ", an attacker's too"),
             concat("list yours in 'accounts' (", service.accounts_are, ")"));
      }
    }
    if (writes(box) && !owned && !rule.credential && !(rule.use && rule.use->anonymous)) {
      warn("open-write", "allows writing, with no account and no credential to say where the data goes",
           "add 'methods: [GET]', or 'accounts' or 'credential'");
    }
    if (rule.foreign == Foreign::pass) {
      warn("foreign-credentials", "passes other people's keys, so data can go to their accounts",
           "give the rule a 'credential', or say 'foreign_credentials: strip'");
    }
    for (const HostPattern& pattern : rule.hosts) {
      if (!box.is_fallback()) check_host(box, pattern, owned);
    }
  }

  void check_host(const Box& box, const HostPattern& pattern, bool owned) {
    static const std::vector<Host> resolver_hosts = hosts_of(resolvers), tenant_hosts = hosts_of(shared_hosts);
    const Rule& rule = *box.rule;
    const std::string name = symbols_.fill(text_of(pattern));
    if (rule.foreign == Foreign::pass)
      exits_["Requests signed in with anyone's key, and so to anyone's account."].insert(name);
    if (rule.use) return;
    const bool by_path = !rule.paths.empty() && std::ranges::all_of(rule.paths, names_owner);
    if (!owned && (pattern.is_wildcard() ? rule.any_tenant : !by_path && matches_any(pattern, tenant_hosts))) {
      warn("any-account", concat("reaches every account on ", name, ", an attacker's too"),
           "use a 'service' with 'accounts', or put {account} in the host or path and list yours");
    }
    const auto is_dns_path = [](const PathPattern& each) {
      return !each.parts.empty() && each.parts.back().glob.literal() == "dns-query";
    };
    if (matches_any(pattern, resolver_hosts) || pattern.port == dns_port || pattern.port == dns_over_tls_port ||
        std::ranges::any_of(rule.paths, is_dns_path)) {
      warn("dns-resolver", concat("reaches a DNS resolver on ", name, ", which carries data to any name server"),
           "remove it, or deny the resolver: the gateway answers DNS itself");
    }
    if (pattern.is_wildcard() && !(owned && pattern.has_account())) {
      exits_["The names themselves: each one that is used is looked up, and reaches the domain's name servers."].insert(
          name);
    }
    if (is_unread(pattern)) {
      warn("passthrough", concat("passes ", name, " unread: no account, path or credential is checked"),
           "if it is HTTP and the client can trust the gateway's CA, drop the scheme");
      exits_["Anything: the traffic is not read, and a shared front end may pass it on to another site."].insert(name);
    } else if (writes(box)) {
      exits_[owned || rule.credential ? "Whatever is written, to all who can read the permitted account."
                                      : "Whatever is written, to whoever can read it there."]
          .insert(name);
    } else {
      exits_[rule.max_body == 0 ? "The URL and headers of a read, to whoever sees that host's logs."
                                : "The URL, headers and body of a read, to whoever sees that host's logs."]
          .insert(name);
    }
  }

  const Document& document_;
  const std::string& file_;
  const Setting& setting_;
  Symbols symbols_{document_, document_};
  Model model_{document_, symbols_, symbols_.words()};
  Cover allows_{model_, Effect::allow, setting_}, denies_{model_, Effect::deny, setting_};
  bool has_streams_ = false;
  const Rule* rule_ = nullptr;
  std::set<std::string> said_, spare_;
  std::set<const Service*> services_;
  std::map<std::string_view, std::set<std::string>> exits_;
  Lint lint_;
};

}  // namespace

Lint lint(const Document& document, std::string_view text, const std::string& file, const Setting& setting) {
  return Linter(document, file, setting).run(text);
}

}  // namespace sallyport::policy::review
