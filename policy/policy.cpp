// Loads a policy with its baseline files and extra hosts.
#include "policy/policy.hpp"

#include <algorithm>
#include <unordered_map>

#include "policy/document.hpp"
#include "policy/file_path.hpp"
#include "proxy/base/crypto.hpp"
#include "proxy/base/file.hpp"

namespace sallyport::policy {
namespace {

using yaml::Node;

constexpr std::size_t longest_name = 128;
constexpr std::uint64_t largest_count = 1'000'000'000;

void read_limits(const Node& node, Document& document) {
  node.expect_keys({"requests_per_second", "connections", "upload", "download", "hosts"});
  SessionLimits& limits = document.limits;
  if (const Node* value = node.find("requests_per_second"))
    limits.requests_per_second = value->number(1, largest_count);
  if (const Node* value = node.find("connections")) limits.connections = value->number(1, largest_count);
  if (const Node* value = node.find("upload")) limits.upload = value->size();
  if (const Node* value = node.find("download")) limits.download = value->size();
  if (const Node* value = node.find("hosts")) {
    limits.hosts = value->number(1, largest_count);
    document.limits_hosts = true;
  }
}

const std::string& read_name(const Node& node) {
  if (node.nonempty_text().size() > longest_name || printable(node.scalar) != node.scalar) {
    node.fail("a name is at most 128 printable ASCII characters");
  }
  return node.scalar;
}

class Loader {
 public:
  void add_policy(std::string_view text, const std::string& path) {
    auto tree = open("policy", text, path);
    const Node& root = tree->root();
    root.expect_keys({"version", "name", "mode", "params", "credentials", "allow", "deny", "limits", "tests"});
    document_->name = path.empty() ? "default" : stem_of(path);
    if (const Node* name = root.find("name")) document_->name = read_name(*name);
    if (const Node* mode = root.find("mode")) document_->observes = mode->one_of({"enforce", "observe"}) == 1;
    if (const Node* limits = root.find("limits")) read_limits(*limits, *document_);
    if (const Node* params = root.find("params")) document_->params = read_params(*params);
    for (const auto& [name, spec] : document_->params) {
      if (spec.default_value) defaults_.emplace(name, *spec.default_value);
    }
    if (const Node* credentials = root.find("credentials")) {
      document_->credentials = read_credentials(*credentials, folder_of(path), expander_);
    }
    if (const Node* tests = root.find("tests")) {
      for (const Node* test : tests->list()) document_->tests.push_back(read_test(*test, document_->credentials));
    }
    add_rules(std::move(tree), "");
  }

  void add_baseline(const std::string& path) {
    const auto text = read_file(path, yaml::largest_file);
    if (!text) throw yaml::LoadError(text.error().message);
    auto tree = open("baseline", *text, path);
    for (const auto* key : {"allow", "credentials", "params", "limits", "mode"}) {
      if (const Node* value = tree->root().find(key))
        value->fail(concat("a baseline holds deny rules, not '", key, "'"));
    }
    tree->root().expect_keys({"version", "name", "deny", "tests"});
    const Node* name = tree->root().find("name");
    const std::string prefix = concat(name != nullptr ? read_name(*name) : printable(stem_of(path)), ":");
    add_rules(std::move(tree), prefix);
  }

  void add_host(const std::string& host, std::size_t index) {
    record("host", host);
    const yaml::Position at{std::make_shared<const std::string>("--allow")};
    if (host.find("${") != std::string::npos) at.fail("a host here takes no parameter");
    if (!host.empty() && host != "localhost" && host.find_first_of(".:*") == std::string::npos) {
      at.fail(concat(yaml::quote(host), " looks like a service, and services are not supported in this release; ",
                     "name its hosts, and write a host of one label as https://NAME"));
    }
    const Node key{Node::Kind::scalar, at, "host"};
    const Node value{Node::Kind::scalar, at, host};
    const Node rule{.kind = Node::Kind::map, .at = at, .members = {{&key, &value}}};
    add_rule({&rule, Effect::allow, concat("--allow[", std::to_string(index), "]")});
  }

  std::unique_ptr<const Document> finish() && {
    document_->hash = hex_encode(view_of(sha256(digests_)));
    document_->uses_tenant = expander_.used_tenant();
    document_->rules = RuleSet(std::move(rules_), document_->credentials);
    check_conflicts(document_->rules, {}, document_->credentials);
    if (expander_.complete()) bind_parts(*document_, expander_);
    return std::move(document_);
  }

 private:
  void record(std::string_view kind, std::string_view text) { digests_ += concat(kind, view_of(sha256(text))); }

  std::unique_ptr<const yaml::Tree> open(std::string_view kind, std::string_view text, const std::string& path) {
    record(kind, text);
    auto tree = std::make_unique<const yaml::Tree>(text, path);
    tree->root().expect_version_1();
    return tree;
  }

  void add_rules(std::unique_ptr<const yaml::Tree> tree, std::string_view id_prefix) {
    const std::size_t templates = document_->templates.size();
    std::unordered_map<std::string, std::uint32_t> lines;
    for (const auto& [key, effect] : {std::pair("allow", Effect::allow), std::pair("deny", Effect::deny)}) {
      const Node* list = tree->root().find(key);
      if (list == nullptr) continue;
      std::size_t index = 0;
      for (const Node* node : list->list()) {
        const std::string id = add_rule({node, effect, concat(id_prefix, key, "[", std::to_string(index++), "]")});
        if (const auto [first, added] = lines.emplace(id, node->at.line); !added) {
          node->fail(
              concat("the rule on line ", std::to_string(first->second), " has the id ", yaml::quote(id), " too"));
        }
      }
    }
    if (document_->templates.size() > templates) document_->trees.push_back(std::move(tree));
  }

  // Returns the rule's id.
  std::string add_rule(RuleSource source) {
    if (rules_.size() + document_->templates.size() == most_rules) source.node->fail("more than 100,000 rules");
    const std::size_t insertions = expander_.insertions();
    Rule rule = read_rule(source, document_->credentials, expander_);
    if (expander_.insertions() == insertions) return rules_.emplace_back(std::move(rule)).id;
    document_->templates.push_back(std::move(source));
    return rule.id;
  }

  std::unique_ptr<Document> document_ = std::make_unique<Document>();
  Params defaults_;
  Expander expander_{document_->params, defaults_, ""};
  std::vector<Rule> rules_;
  std::string digests_;
};

}  // namespace

Result<std::shared_ptr<const Policy>> Policy::load(const std::string& path, const LoadOptions& options) {
  if (path.empty()) return parse("", path, options);
  const auto text = read_file(path, yaml::largest_file);
  if (!text) return text.error();
  return parse(*text, path, options);
}

Result<std::shared_ptr<const Policy>> Policy::parse(std::string_view text, const std::string& path,
                                                    const LoadOptions& options) {
  return yaml::checked([&] {
    Loader loader;
    loader.add_policy(text, path);
    for (const std::string& file : options.baseline_files) loader.add_baseline(file);
    for (std::size_t i = 0; i < options.extra_hosts.size(); ++i) loader.add_host(options.extra_hosts[i], i);
    return std::make_shared<const Policy>(std::move(loader).finish());
  });
}

Policy::Policy(std::unique_ptr<const Document> document) : document_(std::move(document)) {}
Policy::~Policy() = default;

const std::string& Policy::name() const {
  return document_->name;
}

const std::string& Policy::hash() const {
  return document_->hash;
}

bool Policy::observes() const {
  return document_->observes;
}

const SessionLimits& Policy::limits() const {
  return document_->limits;
}

}  // namespace sallyport::policy
