// Reads one route of a service description.
#include "policy/file/params.hpp"
#include "policy/services/service.hpp"

namespace sallyport::policy {
namespace {

using yaml::Node;

std::vector<std::string> texts(const Node* node) {
  std::vector<std::string> all;
  if (node == nullptr) return all;
  for (const Node* item : node->nonempty_list()) all.push_back(item->nonempty_text());
  return all;
}

template <class Pattern>
std::vector<Pattern> read_paths(const Node* node) {
  std::vector<Pattern> paths;
  if (node == nullptr) return paths;
  for (const Node* item : node->nonempty_list()) {
    for (const std::string& text : item->at.require(expand_braces(item->text()))) {
      paths.push_back(item->at.require(Pattern::parse(text)));
    }
  }
  return paths;
}

class Reader {
 public:
  explicit Reader(const Service& service) : service_(service) {}

  Route read(const Node& node) {
    node.expect_keys({"hosts", "methods", "paths", "except", "query", "json", "graphql", "only_query", "with",
                      "without", "other_accounts", "account_suffix", "no_account", "optional_token", "max_url",
                      "hands_out", "presigned", "revisions_after"});
    Route route;
    route.hosts = &group(node.find("hosts"));
    route.methods = read_methods(&node.get("methods"), expander_);
    if (std::ranges::count(route.methods, "TRACE") > 0) node.get("methods").fail("TRACE would echo the secret");
    route.paths = read_paths<RoutePath>(&node.get("paths"));
    for (const RoutePath& path : route.paths) {
      for (const RoutePath::Capture& capture : path.captures) {
        if (!capture.lookup.empty()) lookup(capture.lookup, node.get("paths"));
      }
    }
    route.except = read_paths<PathPattern>(node.find("except"));
    route.query = read_conditions(node.find("query"), Place::Kind::query, expander_);
    route.json = read_json_conditions(node.find("json"), expander_);
    if (const Node* graphql = node.find("graphql")) route.graphql = read_graphql(*graphql);
    if (const Node* names = node.find("only_query")) {
      route.only_query = read_globs(names->list().empty() ? nullptr : names, expander_);
    }
    route.with = read_signs(node.find("with"));
    route.without = read_signs(node.find("without"));
    for (const auto& [place, form] : nonempty_entries(node.find("other_accounts"))) {
      route.other_accounts.push_back(read_source(*place, *form));
    }
    if (const Node* suffix = node.find("account_suffix")) route.account_suffix = suffix->nonempty_text();
    if (const Node* segment = node.find("revisions_after")) route.revisions_after = segment->nonempty_text();
    if (const Node* size = node.find("max_url")) route.max_url = size->size();
    if (const Node* places = node.find("hands_out")) route.hands_out = read_hand_outs(*places);
    route.no_account = node.flag("no_account");
    route.optional_token = node.flag("optional_token");
    route.presigned = node.flag("presigned");
    return route;
  }

 private:
  const HostGroup& group(const Node* name) const {
    if (name == nullptr) return service_.hosts.front();
    const auto found = std::ranges::find(service_.hosts, name->text(), &HostGroup::name);
    if (found == service_.hosts.end()) name->fail(concat("'hosts' has no ", yaml::quote(name->scalar)));
    return *found;
  }

  const Lookup* lookup(const std::string& name, const Node& where) const {
    const auto found = std::ranges::find(service_.lookups, name, &Lookup::name);
    if (found == service_.lookups.end()) where.fail(concat("'lookups' has no ", yaml::quote(name)));
    return &*found;
  }

  AccountSource read_source(const Node& place, const Node& form) const {
    AccountSource source{place.at.require(Place::parse_for_account(place.scalar))};
    if (source.place.kind == Place::Kind::json) source.pointer.push_back(*body::JsonPointer::parse(source.place.name));
    source.first_segment = form.text() == "first_segment";
    source.revision = form.scalar == "revision";
    if (!source.first_segment && !source.revision && form.scalar != "whole") source.lookup = lookup(form.scalar, form);
    return source;
  }

  Signs read_signs(const Node* node) {
    Signs signs;
    for (const auto& [key, value] : nonempty_entries(node)) {
      const bool negated = value->kind == Node::Kind::map;
      if (negated) value->expect_keys({"not"});
      const Signs::Test test{read_globs(negated ? &value->get("not") : value, expander_), negated};
      for (const std::string& place : key->at.require(expand_braces(key->scalar))) {
        std::string_view name = place;
        const std::string_view kind = take_until(name, ':');
        if (kind == "json") {
          signs.pointers.push_back(key->at.require(body::JsonPointer::parse(name)));
          signs.json.push_back(test);
        } else if ((kind == "header" || kind == "query") && !name.empty()) {
          signs.head.push_back(
              {kind == "header" ? Place::Kind::header : Place::Kind::query, key->at.require(Glob::parse(name)), test});
        } else if (kind == "form" && !name.empty()) {
          signs.form.push_back({Place::Kind::form, key->at.require(Glob::parse(name)), test});
        } else {
          key->fail("expected header:NAME, query:NAME, form:NAME or json:/POINTER");
        }
      }
    }
    return signs;
  }

  GraphqlShape read_graphql(const Node& node) const {
    node.expect_keys({"operation", "fields", "nested"});
    node.get("operation").one_of({"query", "mutation", "subscription"});
    GraphqlShape shape{node.get("operation").scalar, {}, texts(node.find("nested"))};
    for (const auto& [name, field] : nonempty_entries(&node.get("fields"))) {
      field->expect_keys({"account", "lookup", "no_account", "select", "nested"});
      GraphqlRoot& root = shape.roots.emplace_back(GraphqlRoot{name->scalar, texts(field->find("account"))});
      if (const Node* id = field->find("lookup")) root.lookup = lookup(id->text(), *id);
      root.no_account = field->flag("no_account");
      if (root.no_account && !root.accounts.empty()) field->fail("a field has 'account' or 'no_account', not both");
      root.nested = field->find("nested") == nullptr || field->flag("nested");
      root.select = texts(field->find("select"));
    }
    return shape;
  }

  const Service& service_;
  const ParamSpecs no_specs_;
  const Params no_values_;
  Expander expander_{no_specs_, no_values_, ""};
};

}  // namespace

Route read_route(const Node& node, const Service& service) {
  return Reader(service).read(node);
}

}  // namespace sallyport::policy
