// Parameters: their declarations, their values, and ${name} in a policy's text.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "policy/file/yaml.hpp"
#include "policy/patterns/glob.hpp"
#include "policy/policy.hpp"

namespace sallyport::policy {

struct ParamSpec {
  std::string pattern_text;
  std::vector<Glob> patterns;
  std::optional<std::string> default_value;
};

using ParamSpecs = std::map<std::string, ParamSpec>;

ParamSpecs read_params(const yaml::Node& node);
// `given`, checked, with the defaults added.
Result<Params> complete_params(const ParamSpecs& specs, const Params& given);
Status check_tenant(const std::string& tenant);

// Fills in ${name}. While a policy loads, a parameter may have no value yet.
class Expander {
 public:
  Expander(const ParamSpecs& specs, const Params& values, std::string_view tenant)
      : specs_(specs), values_(values), tenant_(tenant) {}

  // Nothing if a value is missing.
  std::optional<std::string> expand(const yaml::Node& node);
  // With a plain word for a missing value, which is enough to check a pattern's syntax.
  std::string expand_or_sample(const yaml::Node& node);
  std::size_t insertions() const { return insertions_; }
  bool used_tenant() const { return used_tenant_; }
  bool complete() const { return missing_ == 0; }

 private:
  std::string_view value_of(const std::string& name, const yaml::Node& node);

  const ParamSpecs& specs_;
  const Params& values_;
  std::string_view tenant_;
  std::size_t insertions_ = 0, missing_ = 0;
  bool used_tenant_ = false;
};

}  // namespace sallyport::policy
