#include "policy/rule_reader.hpp"

#include <algorithm>

#include "policy/hash.hpp"
#include "policy/public_suffix.hpp"
#include "policy/units.hpp"

namespace sallyport::policy {
namespace {

using yaml::Node;
using yaml::quote;

constexpr std::size_t longest_id = 128;

// Sums make it blind to the order of keys and items.
std::uint64_t content_of(const Node& node, std::uint64_t seed, bool is_rule) {
  if (node.kind == Node::Kind::scalar) return hash_text(seed, node.scalar);
  std::uint64_t sum = 0;
  for (const Node* item : node.items) sum += content_of(*item, seed, false);
  for (const auto& [key, value] : node.members) {
    if (is_rule && (key->scalar == "id" || key->scalar == "description")) continue;
    sum += content_of(*value, hash_text(seed, key->scalar), false);
  }
  return sum;
}

Result<std::string> parse_method(std::string_view text) {
  std::string method = upper(text);
  if (method == "*" || method == "ANY" || method == "ALL") return Error{"leave 'methods' out to match every method"};
  if (method.empty() || !std::ranges::all_of(method, [](char c) { return is_alpha(c) || c == '-' || c == '_'; })) {
    return Error{concat(quote(text), " is not a method; write several as [GET, POST]")};
  }
  return method;
}

class Reader {
 public:
  Reader(const RuleSource& source, const CredentialTable& credentials, Expander& expander)
      : node_(*source.node), credentials_(credentials), expander_(expander) {
    rule_.effect = source.effect;
    rule_.id = source.default_id;
    rule_.at = node_.at;
  }

  Rule read() && {
    if (node_.kind != Node::Kind::map) node_.fail("a rule is a mapping, such as {host: example.com}");
    node_.refuse_unsupported({"service", "actions", "json", "git", "graphql", "mcp"});
    node_.expect_keys({"id", "description", "host", "methods", "paths", "accounts", "account_from", "query", "headers",
                       "max_body", "credential", "foreign_credentials", "networks", "encoded_slashes", "any_tenant",
                       "plaintext"});
    rule_.content = content_of(node_, empty_hash, true);
    read_names();
    read_matching();
    if (rule_.effect == Effect::allow) {
      read_grants();
    } else {
      refuse({"max_body", "credential", "foreign_credentials", "networks", "any_tenant", "plaintext"},
             "has no meaning in a deny rule");
    }
    for (const Node* item : node_.get("host").nonempty_list()) read_host(*item);
    const bool in_path = std::ranges::any_of(rule_.paths, [](const auto& path) { return !path.accounts.empty(); });
    if (!rule_.accounts.empty() && !rule_.account_in_host && !in_path && node_.find("account_from") == nullptr) {
      node_.get("accounts").fail("'accounts' needs {account} in the host or a path, or 'account_from'");
    }
    return std::move(rule_);
  }

 private:
  std::vector<const Node*> items(std::string_view key) const {
    const Node* value = node_.find(key);
    return value == nullptr ? std::vector<const Node*>() : value->nonempty_list();
  }

  bool flag(std::string_view key) const {
    const Node* value = node_.find(key);
    return value != nullptr && value->boolean();
  }

  void refuse(std::initializer_list<std::string_view> keys, std::string_view why) const {
    for (const auto& [key, value] : node_.members) {
      if (std::ranges::find(keys, key->scalar) != keys.end()) key->fail(concat(quote(key->scalar), " ", why));
    }
  }

  void read_names() {
    if (const Node* description = node_.find("description")) description->text();
    const Node* id = node_.find("id");
    if (id == nullptr) return;
    rule_.id = id->nonempty_text();
    if (rule_.id.size() > longest_id || printable(rule_.id) != rule_.id) {
      id->fail("an id is at most 128 printable ASCII characters");
    }
  }

  void read_matching() {
    for (const Node* item : items("methods")) {
      if (const auto text = expander_.expand(*item)) rule_.methods.push_back(item->at.require(parse_method(*text)));
    }
    for (const Node* item : items("paths")) {
      // A value may bring the leading slash.
      const bool unknown_start = item->text().starts_with("${") && !expander_.expand(*item);
      const std::string text = concat(unknown_start ? "/" : "", expander_.expand_or_sample(*item));
      rule_.paths.push_back(item->at.require(PathPattern::parse(text)));
    }
    for (const Node* item : items("accounts")) {
      item->nonempty_text();
      rule_.accounts.push_back(read_glob(*item));
    }
    for (const Node* item : items("account_from")) {
      const auto text = expander_.expand(*item);
      if (text) rule_.account_from.push_back(item->at.require(Place::parse(*text)));
    }
    read_conditions("query", Place::Kind::query);
    read_conditions("headers", Place::Kind::header);
    if (const Node* value = node_.find("encoded_slashes")) {
      value->one_of({"literal"});
      rule_.encoded_slashes = EncodedSlashes::literal;
    }
  }

  Glob read_glob(const Node& item) { return item.at.require(Glob::parse(expander_.expand_or_sample(item))); }

  void read_conditions(std::string_view key, Place::Kind kind) {
    const Node* map = node_.find(key);
    if (map == nullptr) return;
    if (map->entries().empty()) map->fail("an empty value could mean all or none; give a value, or leave the key out");
    for (const auto& [name, patterns] : map->members) {
      Condition condition{name->at.require(Place::make(kind, name->scalar)), {}};
      if (std::ranges::find(rule_.conditions, condition.place, &Condition::place) != rule_.conditions.end()) {
        name->fail(concat("repeated key ", quote(name->scalar)));
      }
      for (const Node* item : patterns->nonempty_list()) condition.patterns.push_back(read_glob(*item));
      rule_.conditions.push_back(std::move(condition));
    }
  }

  void read_grants() {
    rule_.any_tenant = flag("any_tenant");
    plaintext_ = flag("plaintext");
    if (const Node* value = node_.find("max_body")) {
      if (const auto text = expander_.expand(*value)) rule_.max_body = value->at.require(parse_size(*text));
    }
    if (const Node* value = node_.find("foreign_credentials")) {
      rule_.foreign = static_cast<Foreign>(value->one_of({"deny", "strip", "pass"}));
    }
    for (const Node* item : items("networks")) {
      const auto text = expander_.expand(*item);
      if (text) rule_.networks.push_back(Node{Node::Kind::scalar, item->at, *text}.network());
    }
    const Node* credential = node_.find("credential");
    if (credential == nullptr) return;
    if (allows_method(rule_, "TRACE")) credential->fail("TRACE echoes the request, so it never goes with a credential");
    if (const auto name = expander_.expand(*credential)) {
      rule_.credential = credentials_.find(*name);
      if (!rule_.credential) credential->fail(credentials_.unknown(*name));
    }
  }

  void read_host(const Node& item) {
    if (item.nonempty_text().find(HostPattern::account_label) != std::string::npos) rule_.account_in_host = true;
    const auto text = expander_.expand(item);
    if (!text) return;
    const HostPattern& host = rule_.hosts.emplace_back(item.at.require(HostPattern::parse(*text, rule_.effect)));
    if (host.scheme && is_stream(*host.scheme)) {
      refuse({"methods", "paths", "account_from", "query", "headers", "max_body", "credential", "foreign_credentials",
              "encoded_slashes"},
             "cannot go with a tls:// or tcp:// host, whose traffic is not read");
    }
    if (rule_.effect == Effect::deny) return;
    if (host.scheme == Scheme::http && node_.find("credential") != nullptr && !plaintext_) {
      item.fail("over http:// the secret travels unencrypted; use https, or say 'plaintext: true'");
    }
    if (!host.is_wildcard() || rule_.any_tenant) return;
    const bool bounded =
        host.has_account() && !rule_.accounts.empty() && std::ranges::none_of(rule_.accounts, &Glob::is_unbounded);
    if (!bounded && is_or_holds_public_suffix(host.domain)) {
      item.fail(concat(quote(*text), " covers a public suffix, under which anyone can get a name; ",
                       "bound it with {account} and 'accounts', or say 'any_tenant: true'"));
    }
  }

  const Node& node_;
  const CredentialTable& credentials_;
  Expander& expander_;
  Rule rule_;
  bool plaintext_ = false;
};

}  // namespace

Rule read_rule(const RuleSource& source, const CredentialTable& credentials, Expander& expander) {
  return Reader(source, credentials, expander).read();
}

}  // namespace sallyport::policy
