#include "policy/file/params.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

constexpr std::size_t longest_value = 255;
constexpr auto npos = std::string_view::npos;

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && text.size() <= longest_value &&
         std::ranges::all_of(text, [&](char c) { return is_alpha(c) || is_digit(c) || punctuation.find(c) != npos; });
}

Status check_value(const std::string& name, const ParamSpec& spec, const std::string& value) {
  if (!is_made_of(value, "._@-/") || value.find("..") != npos) {
    return Error{concat("parameter ", yaml::quote(name), " must be 1 to 255 letters, digits and ._@-/ with no '..'")};
  }
  if (any_matches(spec.patterns, value, Case::exact)) return Done{};
  return Error{concat("parameter ", yaml::quote(name), ": ", yaml::quote(value), " does not match the pattern ",
                      spec.pattern_text)};
}

std::string unknown(std::string_view name, const ParamSpecs& specs) {
  std::vector<std::string_view> known;
  for (const auto& spec : specs) known.push_back(spec.first);
  return concat("the policy has no parameter ", yaml::quote(name), yaml::did_you_mean(name, known));
}

std::size_t count_double_dots(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t at = text.find(".."); at != npos; at = text.find("..", at + 1)) ++count;
  return count;
}

// Text pasted from a document looks right and matches nothing, which silently disarms a deny rule.
void refuse_pasted_characters(const yaml::Node& node) {
  for (const std::string_view unseen : {"\u00a0", "\u200b", "\u202f", "\u2060", "\ufeff"}) {
    if (node.text().find(unseen) != npos) node.fail("the value holds a no-break or zero-width space");
  }
  for (const std::string_view curly : {"\u2018", "\u201c", "\u201e"}) {
    if (node.scalar.starts_with(curly)) node.fail("the value starts with a curly quote; use ' or \"");
  }
}

ParamSpec read_spec(const std::string& name, const yaml::Node& node) {
  node.expect_keys({"pattern", "default"});
  ParamSpec spec{"'*'", {*Glob::parse("*")}, std::nullopt};
  if (const yaml::Node* patterns = node.find("pattern")) {
    spec = {};
    for (const yaml::Node* item : patterns->nonempty_list()) {
      spec.patterns.push_back(item->at.require(Glob::parse(item->nonempty_text())));
      spec.pattern_text += concat(spec.pattern_text.empty() ? "" : " or ", yaml::quote(item->scalar));
    }
  }
  if (const yaml::Node* value = node.find("default")) {
    value->at.require(check_value(name, spec, value->text()));
    spec.default_value = value->scalar;
  }
  return spec;
}

}  // namespace

ParamSpecs read_params(const yaml::Node& node) {
  ParamSpecs specs;
  for (const auto& [key, value] : node.entries()) {
    if (!is_made_of(key->scalar, "_-")) key->fail("a parameter's name is made of letters, digits, '_' and '-'");
    if (key->scalar == "tenant") key->fail("${tenant} is the session's tenant, and is not declared");
    specs.emplace(key->scalar, read_spec(key->scalar, *value));
  }
  return specs;
}

Result<Params> complete_params(const ParamSpecs& specs, const Params& given) {
  for (const auto& [name, value] : given) {
    const auto spec = specs.find(name);
    if (spec == specs.end()) return Error{unknown(name, specs)};
    if (const Status status = check_value(name, spec->second, value); !status) return status.error();
  }
  Params all = given;
  for (const auto& [name, spec] : specs) {
    if (all.contains(name)) continue;
    if (!spec.default_value) return Error{concat("parameter '", name, "' has no default and needs a value")};
    all.emplace(name, *spec.default_value);
  }
  return all;
}

Status check_tenant(const std::string& tenant) {
  if (tenant.empty()) return Error{"the policy uses ${tenant}, so the session needs a tenant"};
  if (is_made_of(tenant, "._@-") && tenant.find("..") == npos && tenant != ".") return Done{};
  return Error{"a tenant must be 1 to 255 letters, digits and ._@- with no '..'"};
}

std::string_view Expander::value_of(const std::string& name, const yaml::Node& node) {
  ++insertions_;
  if (name == "tenant") {
    used_tenant_ = true;
    if (!tenant_.empty()) return tenant_;
  } else if (!specs_.contains(name)) {
    node.fail(unknown(name, specs_));
  } else if (const auto value = values_.find(name); value != values_.end()) {
    return value->second;
  }
  ++missing_;
  return "x";
}

std::string Expander::expand_or_sample(const yaml::Node& node) {
  refuse_pasted_characters(node);
  std::string_view rest = node.text();
  std::string out;
  for (std::size_t start = rest.find("${"); start != npos; start = rest.find("${")) {
    const std::size_t end = rest.find('}', start);
    if (end == npos) node.fail("'${' is never closed");
    out += rest.substr(0, start);
    out += value_of(std::string(rest.substr(start + 2, end - start - 2)), node);
    rest.remove_prefix(end + 1);
  }
  out += rest;
  if (count_double_dots(out) > count_double_dots(node.scalar)) node.fail("a parameter's value forms '..' here");
  return out;
}

std::optional<std::string> Expander::expand(const yaml::Node& node) {
  const std::size_t missing = missing_;
  std::string text = expand_or_sample(node);
  if (missing_ != missing) return std::nullopt;
  return text;
}

}  // namespace sallyport::policy
