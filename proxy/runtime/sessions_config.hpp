// The `sessions` section of the configuration.
#pragma once

#include <string>
#include <vector>

namespace sallyport::policy::yaml {
struct Node;
}

namespace sallyport::runtime {

struct SessionSettings {};

// Relative paths start at `folder`.
SessionSettings read_sessions(const policy::yaml::Node& node, const std::string& folder);

// The section's secret references.
std::vector<std::string> own_references(const SessionSettings& settings);

}  // namespace sallyport::runtime
