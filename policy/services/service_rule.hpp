// Spreads a rule that names a service over that service's hosts.
#pragma once

#include "policy/file/params.hpp"
#include "policy/rules/rule.hpp"
#include "policy/services/service.hpp"

namespace sallyport::policy {

// Hosts that serve the same routes.
struct ServiceSite {
  std::vector<std::string> hosts;
  const yaml::Node* written;  // Where to report a fault in them.
  ServiceUse use;
};

// Never none. Throws yaml::LoadError.
std::vector<ServiceSite> sites_of(const Service& service, const yaml::Node& rule, Effect effect, Expander& expander);

}  // namespace sallyport::policy
