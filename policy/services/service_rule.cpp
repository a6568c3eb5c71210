#include "policy/services/service_rule.hpp"

namespace sallyport::policy {
namespace {

using yaml::Node;
using yaml::quote;

constexpr auto npos = std::string_view::npos;

bool names_account(std::string_view host) {
  return host.find(HostPattern::account_label) != npos;
}

bool names_account(const HostGroup& group) {
  return !group.names.empty() && names_account(group.names.front());
}

std::vector<std::string> read_actions(const Service& service, const Node* node, Expander& expander) {
  if (node == nullptr) return service.default_actions;
  std::vector<std::string> chosen;
  for (const Node* item : node->nonempty_list()) {
    const auto name = expander.expand(*item);
    if (!name) continue;
    if (std::ranges::count(service.actions, *name, &Action::name) == 0) {
      std::string known;
      for (const Action& action : service.actions) known += concat(known.empty() ? "" : ", ", action.name);
      item->fail(concat(quote(service.name), " has no action ", quote(*name), "; it has ", known));
    }
    chosen.push_back(*name);
  }
  return chosen;
}

void check_allowing(const Service& service, const Node& rule, std::span<const std::string> chosen) {
  for (const Action& action : service.actions) {
    if (!action.pushes || std::ranges::count(chosen, action.name) == 0 || rule.find("git") != nullptr) continue;
    rule.fail(concat("the action ", quote(action.name), " needs the refs that it may update, as in ",
                     "git: {refs: \"refs/heads/agent/**\"}"));
  }
  if (service.accounts_required && rule.find("accounts") == nullptr && !rule.flag("any_tenant")) {
    rule.fail(concat("anyone can have an account on ", quote(service.name), ", so its rule must list yours in ",
                     "'accounts' (", service.accounts_are, "), or say 'any_tenant: true'"));
  }
}

class Spreader {
 public:
  Spreader(const Service& service, std::vector<std::string> chosen, bool whole)
      : service_(service), chosen_(std::move(chosen)), whole_(whole) {}

  void add_built_in(const Node& written) {
    for (const HostGroup& group : service_.hosts) {
      if (group.names.empty()) continue;
      const auto known = std::ranges::find(sites, group.names, &ServiceSite::hosts);
      ServiceSite& site = known != sites.end() ? *known : begin(group.names, written);
      site.use.anonymous = site.use.anonymous || group.anonymous;
      mount(group, "", site.use);
    }
  }

  void add_own(const Node& written, const std::optional<std::string>& url) {
    ServiceSite& site = begin({}, written);
    if (!url) return;
    const std::size_t scheme = url->find("://");
    const std::size_t slash = std::min(url->size(), url->find('/', scheme == npos ? 0 : scheme + 3));
    const std::string& host = site.hosts.emplace_back(url->substr(0, slash));
    site.use.base = url->substr(slash, std::max(slash, url->find_last_not_of('/') + 1) - slash);
    if (site.use.base.find_first_of("*{}%;?#\\") != npos || site.use.base.find("//") != npos) {
      written.fail("the path in a service's host is plain segments, as in mirror.example/repository/npm");
    }
    const auto fits = [&](const HostGroup& group) {
      return group.self_hosted && names_account(group) == names_account(host);
    };
    if (std::ranges::none_of(service_.hosts, fits)) {
      written.fail(concat(quote(service_.name), " cannot be served by a host ",
                          names_account(host) ? "with {account}" : "like this; it may need {account}"));
    }
    for (const HostGroup& group : service_.hosts) {
      if (fits(group)) mount(group, site.use.base + *group.self_hosted, site.use);
    }
  }

  std::vector<ServiceSite> sites;

 private:
  ServiceSite& begin(std::vector<std::string> hosts, const Node& written) {
    return sites.emplace_back(ServiceSite{std::move(hosts), &written, {.service = &service_, .whole = whole_}});
  }

  void mount(const HostGroup& group, const std::string& prefix, ServiceUse& use) const {
    use.ssh = use.ssh || group.ssh;
    for (const Route& route : service_.routes) {
      if (route.hosts == &group) use.mounts.push_back({&route, prefix, std::ranges::count(chosen_, route.action) > 0});
    }
  }

  const Service& service_;
  std::vector<std::string> chosen_;
  bool whole_;
};

}  // namespace

std::vector<ServiceSite> sites_of(const Service& service, const Node& rule, Effect effect, Expander& expander) {
  const Node& name = rule.get("service");
  auto chosen = read_actions(service, rule.find("actions"), expander);
  if (effect == Effect::allow) check_allowing(service, rule, chosen);
  if (service.fallback && effect == Effect::deny) name.fail("to deny on every host, write host: \"**\"");
  for (const char* key : {"host", "credential", "foreign_credentials", "max_body"}) {
    const Node* value = service.fallback ? rule.find(key) : nullptr;
    if (value != nullptr) value->fail(concat(quote(service.name), " takes no '", key, "'; write a rule for the host"));
  }
  Spreader spreader(service, std::move(chosen), effect == Effect::deny && rule.find("actions") == nullptr);
  if (const Node* hosts = rule.find("host")) {
    for (const Node* item : hosts->nonempty_list()) spreader.add_own(*item, expander.expand(*item));
  } else if (service.needs_host()) {
    name.fail(concat(quote(service.name), " has no built-in host; give the rule a 'host'"));
  } else {
    spreader.add_built_in(name);
  }
  std::vector<std::string> origins;
  const auto hands_out = [](const Route& route) { return !route.hands_out.empty(); };
  if (std::ranges::none_of(service.routes, hands_out)) return std::move(spreader.sites);
  for (const ServiceSite& site : spreader.sites) {
    if (site.use.anonymous) continue;
    for (const std::string& host : site.hosts)
      origins.push_back(concat(host.find("://") == npos ? "https://" : "", host));
  }
  for (ServiceSite& site : spreader.sites) site.use.origins = origins;
  return std::move(spreader.sites);
}

}  // namespace sallyport::policy
