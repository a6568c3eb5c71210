#include "proxy/runtime/control_api.hpp"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <ctime>

#include "policy/units.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::runtime {
namespace {

namespace json = boost::json;
using Pairs = std::map<std::string, std::string>;

constexpr std::string_view sessions_route = "/v1/sessions";
constexpr std::chrono::hours default_ttl{1};
constexpr std::size_t most_pairs = 64;
constexpr std::size_t longest_text = 1024;

json::object object_of(const Pairs& pairs) {
  json::object object;
  for (const auto& [key, value] : pairs) object[key] = value;
  return object;
}

std::string rfc3339(session::WallTime time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts)));
  return text;
}

json::object describe(const session::Session& session) {
  const session::Description& about = session.description();
  const auto binding = session.binding();
  json::array credentials;
  for (const policy::Credential& credential : binding->credentials()) credentials.emplace_back(credential.name);
  return {{"id", about.id},
          {"policy", binding->policy().name()},
          {"policy_hash", binding->policy().hash()},
          {"tenant", about.tenant},
          {"params", object_of(binding->params())},
          {"labels", object_of(about.labels)},
          {"source", about.source ? json::value(about.source->text()) : json::value()},
          {"credentials", std::move(credentials)},
          {"created_at", rfc3339(about.created)},
          {"expires_at", about.expires ? json::value(rfc3339(*about.expires)) : json::value()}};
}

Result<std::string> text_of(std::string_view key, const json::value& value) {
  const json::string* text = value.if_string();
  if (text == nullptr || text->size() > longest_text || std::ranges::any_of(*text, is_control)) {
    return Error{concat("'", key, "' must be one line of text, of at most ", std::to_string(longest_text), " bytes")};
  }
  return std::string(*text);
}

Status read_pairs(std::string_view key, const json::value& value, Pairs& pairs) {
  if (!value.is_object() || value.get_object().size() > most_pairs) {
    return Error{concat("'", key, "' must be an object of at most ", std::to_string(most_pairs), " members")};
  }
  for (const auto& member : value.get_object()) {
    const auto name = text_of(concat("a name in ", key), json::value(member.key()));
    if (!name || name->empty()) return name ? Error{concat("'", key, "' has an empty name")} : name.error();
    auto text = text_of(*name, member.value());
    if (!text) return text.error();
    pairs[*name] = std::move(*text);
  }
  return Done{};
}

Status read_member(std::string_view key, const json::value& value, const PolicySet& policies, SessionRequest& request) {
  if (key == "params") return read_pairs(key, value, request.params);
  if (key == "labels") return read_pairs(key, value, request.labels);
  if (key != "policy" && key != "tenant" && key != "ttl" && key != "source") {
    return Error{concat("unknown member '", key, "'")};
  }
  const auto text = text_of(key, value);
  if (!text) return text.error();
  if (key == "tenant") {
    request.tenant = *text;
  } else if (key == "source") {
    request.source = IpAddress::parse(*text);
    if (!request.source) return Error{concat("the source '", *text, "' is not an IP address")};
  } else if (key == "ttl") {
    const auto ttl = policy::parse_duration(*text);
    if (!ttl) return Error{concat("ttl: ", ttl.error().message)};
    if (*ttl < std::chrono::seconds(1)) return Error{"ttl: the shortest is 1s"};
    request.ttl = std::chrono::duration_cast<std::chrono::seconds>(*ttl);
  } else if (const auto found = policies.find(*text); found != policies.end()) {
    request.policy = found->second;
  } else {
    std::string names;
    for (const auto& [name, policy] : policies) names += concat(names.empty() ? "" : ", ", name);
    return Error{concat("there is no policy named '", *text, "'; the gateway has: ", names.empty() ? "none" : names)};
  }
  return Done{};
}

ControlReply create(const ControlApi& api, std::string_view body) {
  json::error_code broken;
  const json::value parsed = json::parse(body, broken);
  if (broken || !parsed.is_object()) return control_error(400, "the body is not a JSON object in UTF-8");
  SessionRequest request{.ttl = default_ttl};
  for (const auto& member : parsed.get_object()) {
    const Status read = read_member(member.key(), member.value(), api.policies, request);
    if (!read) return control_error(400, read.error().message);
  }
  if (!request.policy) return control_error(400, "'policy' is missing");
  auto made = api.runtime.create_session(request);
  if (!made) return control_error(400, made.error().message);
  const auto session = api.runtime.sessions().find(made->id);
  if (!session) return control_error(500, "the session expired before it could be handed over");

  api.runtime.follow_authority();
  made->env.merge(client_variables(api.trust, api.proxy, made->id, made->password));
  json::object reply = describe(*session);
  reply["proxy_url"] = proxy_url(api.proxy, made->id, made->password);
  reply["ca_file"] = api.trust.ca;
  reply["ca_pem"] = api.runtime.authority().pem();
  reply["tokens"] = object_of(made->tokens);
  reply["env"] = object_of(made->env);
  return {201, json::serialize(reply)};
}

}  // namespace

ControlReply control_error(std::uint16_t status, std::string_view message) {
  return {status, json::serialize(json::object{{"message", printable(message)}})};
}

ControlReply ControlApi::handle(std::string_view method, std::string_view target, std::string_view body) const {
  if (target == sessions_route) {
    if (method == "POST") return create(*this, body);
    if (method != "GET") return control_error(405, "this route takes GET and POST");
    json::array all;
    for (const auto& session : runtime.sessions().list()) all.emplace_back(describe(*session));
    return {200, json::serialize(all)};
  }
  if (!target.starts_with(concat(sessions_route, "/"))) return control_error(404, "there is no such route");
  if (method != "GET" && method != "DELETE") return control_error(405, "this route takes GET and DELETE");
  const std::string id = percent_decode(target.substr(sessions_route.size() + 1)).value_or("");
  const auto session = runtime.sessions().find(id);
  if (!session) return control_error(404, concat("there is no live session '", id, "'"));
  if (method == "DELETE") runtime.revoke(id);
  return {200, json::serialize(describe(*session))};
}

}  // namespace sallyport::runtime
