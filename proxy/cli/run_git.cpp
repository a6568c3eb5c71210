#include "proxy/cli/run_git.hpp"

#include <set>

#include "policy/document.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::cli {
namespace {

constexpr const char* known_forges[] = {"github.com", "gitlab.com", "bitbucket.org", "codeberg.org"};
// Git's `*` is one label, so `**` is written out to this many.
constexpr int deepest_wildcard = 4;

// The URLs, as git's configuration matches them, that a rule's host stands for.
std::vector<std::string> urls_of(const policy::HostPattern& host) {
  const policy::Scheme scheme = host.scheme.value_or(policy::Scheme::https);
  std::string name = host.network ? Authority{Host(host.network->base()), 0}.text() : host.domain;
  for (const std::string& label : host.labels) {
    name = concat(label == policy::HostPattern::account_label ? "*" : label, ".", name);
  }
  std::vector<std::string> urls;
  for (int depth = 0; depth < (host.deep ? deepest_wildcard : 1); ++depth) {
    if (host.deep) name.insert(0, "*.");
    urls.push_back(concat(name_of(scheme), "://", name, ":", std::to_string(host.port)));
  }
  return urls;
}

bool is_forge(const policy::Rule& rule) {
  return rule.use && rule.use->ssh;
}

// A forge's credential goes before that of a rule without a service. Other services do not speak git.
const policy::Rule* login_rule(const policy::Site& site) {
  const policy::Rule* plain = nullptr;
  for (const policy::Rule* rule : site.rules) {
    if (!rule->credential) continue;
    if (is_forge(*rule)) return rule;
    if (!rule->use && (plain == nullptr || rule->credential < plain->credential)) plain = rule;
  }
  return plain;
}

}  // namespace

sandbox::GitSettings git_settings(const policy::Binding& binding) {
  sandbox::GitSettings settings;
  sandbox::read_git_identity(settings);
  const policy::Document& document = binding.policy().document();
  policy::Expander expander(document.params, binding.params(), "");
  const policy::BoundParts bound = policy::bind_parts(document, expander);
  std::set<std::string> forges(std::begin(known_forges), std::end(known_forges));
  for (const policy::RuleSet* rules : {&document.rules, &bound.rules}) {
    for (const policy::Site& site : rules->sites()) {
      if (site.effect != policy::Effect::allow) continue;
      const auto at_root = [](const policy::Rule* rule) { return is_forge(*rule) && rule->use->base.empty(); };
      if (!site.host.is_wildcard() && !site.host.network && std::ranges::any_of(site.rules, at_root)) {
        forges.insert(site.host.domain);
      }
      const policy::Rule* rule = login_rule(site);
      if (rule == nullptr) continue;
      const policy::Credential& credential = binding.credentials()[*rule->credential];
      if (credential.env.empty()) continue;
      for (std::string& url : urls_of(site.host)) settings.logins.push_back({std::move(url), credential.env.front()});
    }
  }
  for (const std::string& forge : forges) {
    const Host host = *Host::parse(forge);
    // A policy that opens SSH itself gets SSH.
    if (binding.reach({host, 443}).https && !binding.reach({host, 22}).tcp) settings.forges.emplace_back(forge);
  }
  return settings;
}

}  // namespace sallyport::cli
