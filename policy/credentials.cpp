#include "policy/credentials.hpp"

#include <algorithm>

#include "policy/secret_ref.hpp"

namespace sallyport::policy {
namespace {

using yaml::Node;
using yaml::quote;

constexpr std::size_t longest_word = 64;

bool is_word(std::string_view text) {
  return !text.empty() && text.size() <= longest_word && std::ranges::all_of(text, [](char c) {
    return is_alpha(c) || is_digit(c) || c == '.' || c == '_' || c == '-';
  });
}

// A token in one of these would break the sandbox, or be overwritten in it.
bool is_reserved_variable(const std::string& name) {
  constexpr std::string_view reserved[] = {"PATH",
                                           "HOME",
                                           "USER",
                                           "LOGNAME",
                                           "SHELL",
                                           "PWD",
                                           "TERM",
                                           "TMPDIR",
                                           "LANG",
                                           "IFS",
                                           "HTTP_PROXY",
                                           "HTTPS_PROXY",
                                           "ALL_PROXY",
                                           "NO_PROXY",
                                           "SSL_CERT_FILE",
                                           "SSL_CERT_DIR",
                                           "CURL_CA_BUNDLE",
                                           "REQUESTS_CA_BUNDLE",
                                           "NODE_EXTRA_CA_CERTS",
                                           "GIT_SSL_CAINFO",
                                           "LD_PRELOAD",
                                           "LD_LIBRARY_PATH",
                                           "LD_AUDIT"};
  return std::ranges::find(reserved, upper(name)) != std::end(reserved);
}

const std::string& plain_text(const Node& node) {
  if (std::ranges::any_of(node.text(), is_control)) node.fail("the value cannot hold a control character");
  if (node.scalar.find("${") != std::string::npos) node.fail("of a credential, only 'secret' takes a parameter");
  return node.scalar;
}

Place token_place(const Node& node, Result<Place> parsed) {
  Place place = node.at.require(std::move(parsed));
  if (place == Place{Place::Kind::header, "cookie"}) node.fail("cookies are removed under a rule with a credential");
  return place;
}

std::string read_secret(const Node& node, const std::string& folder, Expander& expander) {
  return node.at.require(SecretRef::parse(expander.expand_or_sample(node), folder)).text();
}

Place read_inject(const Node& node, Credential& credential) {
  constexpr std::string_view marker = "{secret}";
  std::string_view value = plain_text(node);
  credential.inject_name = trim(take_until(value, ':'));
  value = trim(value);
  const std::size_t at = value.find(marker);
  if (at == std::string_view::npos || at != value.rfind(marker)) {
    node.fail("expected \"NAME: TEXT\" with {secret} once in the text, as in \"Authorization: Bearer {secret}\"");
  }
  credential.inject_before = value.substr(0, at);
  credential.inject_after = value.substr(at + marker.size());
  return token_place(node, Place::make(Place::Kind::header, credential.inject_name));
}

class Reader {
 public:
  Reader(CredentialTable& table, Expander& expander) : table_(table), expander_(expander) {}

  void read(const Node& key, const Node& node) {
    if (!is_word(key.scalar)) key.fail("a credential's name is 1 to 64 letters, digits and ._-");
    if (const Node* type = node.find("type"); type && type->one_of({"static", "aws", "oauth2", "github_app"}) != 0) {
      type->fail(concat("credentials of type ", quote(type->scalar), " are not supported in this release"));
    }
    node.expect_keys({"secret", "type", "env", "in", "user", "prefix", "inject"});
    Credential& credential = table_.credentials.emplace_back();
    CredentialUse& use = table_.uses.emplace_back();
    credential.name = key.scalar;
    const std::size_t insertions = expander_.insertions();
    credential.secret = read_secret(node.get("secret"), table_.folder, expander_);
    if (expander_.insertions() != insertions) use.secret = node.get("secret");
    read_variables(key, node.find("env"), credential);
    if (const Node* places = node.find("in")) {
      for (const Node* item : places->nonempty_list()) use.in.push_back(token_place(*item, Place::parse(item->text())));
    } else {
      use.in.push_back({Place::Kind::header, "authorization"});
    }
    if (const Node* user = node.find("user")) {
      credential.user = plain_text(*user);
      if (user->scalar.find(':') != std::string::npos) user->fail("'user' is half of Basic, and cannot hold ':'");
    }
    if (const Node* prefix = node.find("prefix")) {
      if (!is_word(prefix->text())) prefix->fail("a prefix is 1 to 64 letters, digits and ._-");
      credential.prefix = prefix->scalar;
    }
    if (const Node* inject = node.find("inject")) use.injected = read_inject(*inject, credential);
  }

 private:
  void read_variables(const Node& key, const Node* variables, Credential& credential) {
    if (variables != nullptr) {
      for (const Node* item : variables->nonempty_list()) add_variable(item->text(), *item, credential);
      return;
    }
    std::string name = upper(credential.name) + "_TOKEN";
    std::ranges::replace_if(name, [](char c) { return c == '-' || c == '.'; }, '_');
    add_variable(name, key, credential);
  }

  void add_variable(const std::string& name, const Node& node, Credential& credential) {
    if (!is_variable_name(name)) {
      node.fail("'env' must name a variable for the token: letters, digits and '_', with no digit first");
    }
    if (is_reserved_variable(name)) node.fail(concat("the sandbox needs ", name, " for itself; name another variable"));
    if (const auto [holder, added] = variables_.emplace(name, credential.name); !added) {
      node.fail(concat(name, " already holds the token of ", quote(holder->second), "; give 'env' another name"));
    }
    credential.env.push_back(name);
  }

  CredentialTable& table_;
  Expander& expander_;
  std::map<std::string, std::string> variables_;
};

}  // namespace

std::optional<std::size_t> CredentialTable::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(credentials, name, std::less<>(), &Credential::name);
  if (found == credentials.end() || found->name != name) return std::nullopt;
  return found - credentials.begin();
}

std::string CredentialTable::unknown(std::string_view name) const {
  std::vector<std::string_view> known;
  known.reserve(credentials.size());
  for (const Credential& credential : credentials) known.push_back(credential.name);
  return concat("the policy has no credential ", quote(name), yaml::did_you_mean(name, known));
}

std::vector<Credential> CredentialTable::bind(Expander& expander) const {
  std::vector<Credential> bound;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (!uses[i].secret) continue;
    if (bound.empty()) bound = credentials;
    bound[i].secret = read_secret(*uses[i].secret, folder, expander);
  }
  return bound;
}

CredentialTable read_credentials(const Node& node, const std::string& folder, Expander& expander) {
  std::map<std::string_view, Node::Entry> sorted;
  for (const auto& entry : node.entries()) sorted.emplace(entry.key->scalar, entry);
  CredentialTable table{.folder = folder};
  Reader reader(table, expander);
  for (const auto& [name, entry] : sorted) reader.read(*entry.key, *entry.value);
  return table;
}

}  // namespace sallyport::policy
