// A policy's `credentials` with what their services, and `run --credential`, add to them.
#pragma once

#include <deque>

#include "policy/services/service.hpp"

namespace sallyport::policy {

// It makes the mapping that the author could have written, and borrows from the policy's and the services' trees.
class CredentialDefaults {
 public:
  // `written` may be null.
  explicit CredentialDefaults(const yaml::Node* written);

  // Adds the credential, or replaces its secret.
  void set_secret(const std::string& name, const std::string& secret, const yaml::Position& at);
  // A rule names the credential. `service` is null for a rule without one.
  void note_use(const std::string& name, const Service* service);
  const yaml::Node& finish();

 private:
  yaml::Node& copy_of(yaml::Node::Entry& entry);
  void add_defaults(yaml::Node& credential, const std::vector<const Service*>& services);
  const yaml::Node* scalar(std::string text, const yaml::Position& at);

  std::deque<yaml::Node> nodes_;
  yaml::Node all_;
  std::map<std::string, std::vector<const Service*>> uses_;
};

}  // namespace sallyport::policy
