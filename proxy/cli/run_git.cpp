#include "proxy/cli/run_git.hpp"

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

}  // namespace

sandbox::GitSettings git_settings(const policy::Binding& binding) {
  sandbox::GitSettings settings;
  sandbox::read_git_identity(settings);
  const policy::Document& document = binding.policy().document();
  policy::Expander expander(document.params, binding.params(), "");
  const policy::BoundParts bound = policy::bind_parts(document, expander);
  for (const policy::RuleSet* rules : {&document.rules, &bound.rules}) {
    for (const policy::Site& site : rules->sites()) {
      if (site.effect != policy::Effect::allow || site.credentials.empty()) continue;
      const policy::Credential& credential = binding.credentials()[site.credentials.front()];
      if (credential.env.empty()) continue;
      for (std::string& url : urls_of(site.host)) settings.logins.push_back({std::move(url), credential.env.front()});
    }
  }
  for (const char* forge : known_forges) {
    const Host host = *Host::parse(forge);
    // A policy that opens SSH itself gets SSH.
    if (binding.reach({host, 443}).https && !binding.reach({host, 22}).tcp) settings.forges.emplace_back(forge);
  }
  return settings;
}

}  // namespace sallyport::cli
