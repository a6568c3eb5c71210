// Reads service descriptions, and finds them by name.
#include "policy/services/service.hpp"

#include <mutex>

#include "policy/file/file_path.hpp"
#include "policy/file/secret_ref.hpp"
#include "proxy/base/file.hpp"

namespace sallyport::policy {
namespace {

using yaml::Node;
using yaml::quote;

struct BuiltIn {
  std::string_view name, text;
};

constexpr BuiltIn built_ins[] = {
#include "built_in_services.inc"
};

bool is_name(std::string_view text) {
  constexpr std::size_t longest = 64;
  return !text.empty() && text.size() <= longest &&
         std::ranges::all_of(text, [](char c) { return is_alpha(c) || is_digit(c) || c == '-' || c == '_'; });
}

const std::string& name_in(const Node& key) {
  if (!is_name(key.scalar)) key.fail("a name is 1 to 64 letters, digits, '-' and '_'");
  return key.scalar;
}

HostGroup read_group(const Node& key, const Node& node, const NamedLists& lists) {
  node.expect_keys({"names", "self_hosted", "anonymous", "ssh"});
  HostGroup group{name_in(key), {}, {}, node.flag("anonymous"), node.flag("ssh")};
  if (const Node* prefix = node.find("self_hosted")) {
    prefix->at.require(PathPattern::parse(prefix->text()));
    group.self_hosted = prefix->scalar.substr(0, prefix->scalar.find_last_not_of('/') + 1);
  }
  if (group.self_hosted && node.find("names") == nullptr) return group;
  for (const Node* item : node.get("names").nonempty_list()) {
    for (std::string& name : item->at.require(expand_braces(item->text(), lists))) {
      if (is_stream(*item->at.require(HostPattern::parse(name, Effect::allow)).scheme)) {
        item->fail("a service speaks HTTP or HTTPS");
      }
      group.names.push_back(std::move(name));
    }
  }
  return group;
}

void read_hosts(const Node& root, Service& service) {
  NamedLists lists;
  for (const auto& [name, values] : nonempty_entries(root.find("lists"))) {
    for (const Node* item : values->nonempty_list()) lists[name_in(*name)].push_back(item->text());
  }
  for (const auto& [name, group] : nonempty_entries(&root.get("hosts"))) {
    service.hosts.push_back(read_group(*name, *group, lists));
  }
}

Lookup read_lookup(const Node& key, const Node& node) {
  node.expect_keys({"request", "body", "answers"});
  std::string_view request = node.get("request").text();
  const std::string_view method = take_until(request, ' ');
  if ((method != "GET" && method != "POST") || !request.starts_with('/') || printable(request) != request ||
      request.find(' ') != std::string_view::npos) {
    node.get("request").fail("expected GET or POST and a path, as in \"GET /projects/{id}\"");
  }
  Lookup lookup{name_in(key), std::string(method), std::string(request)};
  if (const Node* body = node.find("body")) lookup.body = body->text();
  for (const Node* item : node.get("answers").nonempty_list()) {
    item->at.require(body::JsonPointer::parse(item->text()));
    lookup.answers.push_back(item->scalar);
  }
  return lookup;
}

void read_actions(const Node& root, Service& service) {
  for (const auto& [name, action] : nonempty_entries(&root.get("actions"))) {
    action->expect_keys({"summary", "pushes", "routes"});
    service.actions.push_back({name_in(*name), action->get("summary").text(), action->flag("pushes")});
    for (const Node* route : action->get("routes").nonempty_list()) {
      service.routes.emplace_back(read_route(*route, service)).action = name->scalar;
    }
  }
  for (const Node* item : root.get("default").nonempty_list()) {
    if (root.get("actions").find(item->text()) == nullptr) item->fail(concat("'actions' has no ", quote(item->scalar)));
    service.default_actions.push_back(item->scalar);
  }
}

void watch(const Node* places, Service& service) {
  if (places == nullptr) return;
  for (const Node* item : places->nonempty_list()) {
    service.watched.push_back(item->at.require(Place::parse(item->text())));
  }
}

void read_traits(const Node& root, Service& service) {
  service.credential = root.find("credential");
  if (service.credential != nullptr) {
    service.credential->expect_keys({"env", "in", "user", "prefix"});
    watch(service.credential->find("in"), service);
  }
  watch(root.find("watch"), service);
  if (const Node* accounts = root.find("accounts")) {
    accounts->expect_keys({"are", "case", "required", "escaped_capitals"});
    service.accounts_are = accounts->get("are").nonempty_text();
    if (const Node* letters = accounts->find("case")) {
      service.account_case = static_cast<Case>(letters->one_of({"exact", "any"}));
    }
    service.accounts_required = accounts->flag("required");
    service.escapes_capitals = accounts->flag("escaped_capitals");
  }
  for (const auto& [name, value] : nonempty_entries(root.find("environment"))) {
    if (!is_variable_name(name->scalar)) name->fail(concat(quote(name->scalar), " is not a variable's name"));
    service.environment.emplace(name->scalar, value->text());
  }
  if (const Node* slashes = root.find("encoded_slashes")) {
    slashes->one_of({"literal"});
    service.encoded_slashes = EncodedSlashes::literal;
  }
  if (const Node* size = root.find("held_body")) service.held_body = size->size();
  service.fallback = root.flag("fallback");
}

}  // namespace

bool Service::needs_host() const {
  return std::ranges::all_of(hosts, [](const HostGroup& group) { return group.names.empty(); });
}

std::shared_ptr<const Service> read_service(std::string text, const std::string& file) {
  const auto service = std::make_shared<Service>();
  service->text = std::move(text);
  service->tree = std::make_unique<const yaml::Tree>(service->text, file);
  const Node& root = service->tree->root();
  root.expect_version_1();
  root.expect_keys({"version", "name", "summary", "gets_out", "lists", "hosts", "credential", "watch", "environment",
                    "accounts", "encoded_slashes", "held_body", "fallback", "lookups", "default", "actions", "tests"});
  const Node* name = root.find("name");
  service->name = name != nullptr ? name->text() : stem_of(file);
  if (!is_name(service->name)) root.fail("give a 'name' of 1 to 64 letters, digits, '-' and '_'");
  service->summary = root.get("summary").nonempty_text();
  service->gets_out = root.get("gets_out").nonempty_text();
  read_hosts(root, *service);
  read_traits(root, *service);
  for (const auto& [key, lookup] : nonempty_entries(root.find("lookups"))) {
    service->lookups.push_back(read_lookup(*key, *lookup));
  }
  read_actions(root, *service);
  return service;
}

std::shared_ptr<const Service> load_service(const std::string& file) {
  auto text = read_file(file, yaml::largest_file);
  if (!text) throw yaml::LoadError(text.error().message);
  return read_service(*std::move(text), file);
}

std::vector<std::string_view> built_in_service_names() {
  std::vector<std::string_view> names;
  for (const BuiltIn& each : built_ins) names.push_back(each.name);
  return names;
}

std::shared_ptr<const Service> built_in_service(std::string_view name) {
  const auto* found = std::ranges::find(built_ins, name, &BuiltIn::name);
  if (found == std::end(built_ins)) return nullptr;
  static std::mutex mutex;
  static std::array<std::shared_ptr<const Service>, std::size(built_ins)> parsed;
  const std::lock_guard lock(mutex);
  auto& service = parsed[found - built_ins];
  if (!service) service = read_service(std::string(found->text), concat("built-in/", name, ".yaml"));
  return service;
}

const Service* Catalogue::find(std::string_view name) const {
  for (const auto& service : own) {
    if (service->name == name) return service.get();
  }
  return built_in_service(name).get();
}

const Service& Catalogue::get(const Node& name) const {
  if (const Service* service = find(name.text())) return *service;
  auto known = built_in_service_names();
  for (const auto& service : own) known.push_back(service->name);
  const std::string hint = yaml::did_you_mean(name.scalar, known);
  name.fail(concat("unknown service ", quote(name.scalar),
                   hint.empty()
                       ? "; 'sallyport policy services' lists them, and a host of one label is written https://NAME"
                       : hint));
}

}  // namespace sallyport::policy
