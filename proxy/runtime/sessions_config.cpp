#include "proxy/runtime/sessions_config.hpp"

#include "policy/file/yaml.hpp"

namespace sallyport::runtime {

SessionSettings read_sessions(const policy::yaml::Node& node, const std::string&) {
  node.refuse_unsupported({"store"});
  node.expect_keys({"store"});
  return {};
}

std::vector<std::string> own_references(const SessionSettings&) {
  return {};
}

}  // namespace sallyport::runtime
