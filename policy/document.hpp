// What a Policy and a Binding hold. Only the evaluator and the `policy` commands look inside.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "policy/example.hpp"
#include "policy/rules/rule_reader.hpp"
#include "policy/rules/rule_set.hpp"
#include "policy/services/service.hpp"

namespace sallyport::policy {

constexpr std::size_t most_rules = 100'000;

struct Document {
  std::string name, hash;
  bool observes = false;
  SessionLimits limits;
  bool limits_hosts = false;  // `limits.hosts` is set, so any_tenant rules count too.
  ParamSpecs params;
  bool uses_tenant = false;
  Catalogue catalogue;
  std::vector<std::string> service_files;
  std::vector<const Service*> allowed_services;  // Those that allow rules name.
  std::size_t allow_rules = 0, deny_rules = 0;   // As written.
  CredentialTable credentials;
  RuleSet rules;                                         // Those that use no parameter.
  std::vector<RuleSource> templates;                     // The others, which are read again for each session.
  std::vector<std::unique_ptr<const yaml::Tree>> trees;  // Those that `templates` point into.
  std::vector<TestCase> tests;
};

// Runs the tests of a description, and gives a line for each that fails.
struct ServiceTrial {
  std::size_t count = 0;
  std::vector<std::string> failures;
};
Result<ServiceTrial> try_service(const std::shared_ptr<const Service>& service);

// What one session's parameters make of a document.
struct BoundParts {
  std::vector<Credential> credentials;  // Empty where the document's serve.
  RuleSet rules;
};

// Throws yaml::LoadError.
BoundParts bind_parts(const Document& document, Expander& expander);

struct Binding::State {
  std::shared_ptr<const Policy> policy;
  Params params;
  BoundParts own;

  const Document& document() const { return policy->document(); }
  std::array<const RuleSet*, 2> rule_sets() const { return {&document().rules, &own.rules}; }
  std::span<const Credential> credentials() const {
    return own.credentials.empty() ? document().credentials.credentials : own.credentials;
  }
  // The sites whose pattern matches `host`, whatever the scheme and port, less a fallback that yields to them.
  void find(const Host& host, Sites& found) const;
  // The deny sites on ranges that hold `address`, or the IPv4 address inside it.
  void find_denials(IpAddress address, Sites& found) const;
  bool counts_as_host(const Site& site, const Rule& rule) const {
    return site.host.is_wildcard() && (!rule.any_tenant || document().limits_hosts);
  }
};

}  // namespace sallyport::policy
