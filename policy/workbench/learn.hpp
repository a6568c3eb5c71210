// The least policy that allows what was recorded.
#pragma once

#include "policy/workbench/recorded.hpp"

namespace sallyport::policy {

struct LearnOptions {
  std::vector<std::string> baseline_files;
  std::vector<IpNetwork> private_networks;
  bool from_denied = false;  // Also learn what was refused for want of a rule.
};

struct Learned {
  std::string text;                   // A policy in printable ASCII, which loads and passes its tests.
  std::vector<const Recorded*> from;  // They point into the history.
  std::map<std::string, std::vector<const Recorded*>> left_out;  // By the cause.
};

Result<Learned> learn(const History& history, const LearnOptions& options);

}  // namespace sallyport::policy
