// The routes under /v1/sessions.
#include "policy/file/units.hpp"
#include "proxy/base/text.hpp"
#include "proxy/runtime/control/json.hpp"
#include "proxy/runtime/control/routes.hpp"

namespace sallyport::runtime {
namespace {

namespace json = boost::json;
using net::Task;

constexpr std::chrono::hours default_ttl{1};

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

Task<ControlReply> create(const ControlApi& api, ControlRequest& call) {
  const auto body = parse_body(call.body);
  if (!body) co_return control_error(400, body.error().message);
  SessionRequest request{.ttl = default_ttl};
  for (const auto& member : *body) {
    const Status read = read_member(member.key(), member.value(), api.policies, request);
    if (!read) co_return control_error(400, read.error().message);
  }
  if (!request.policy) co_return control_error(400, "'policy' is missing");
  auto made = api.runtime.create_session(request);
  if (!made) co_return control_error(400, made.error().message);
  const auto session = api.runtime.sessions().find(made->id);
  if (!session) co_return control_error(500, "the session expired before it could be handed over");

  api.runtime.follow_authority();
  made->env.merge(client_variables(api.trust, api.proxy, made->id, made->password));
  json::object reply = describe(*session);
  reply["proxy_url"] = proxy_url(api.proxy, made->id, made->password);
  reply["ca_file"] = api.trust.ca;
  reply["ca_pem"] = api.runtime.authority().pem();
  reply["tokens"] = object_of(made->tokens);
  reply["env"] = object_of(made->env);
  co_return json_reply(201, std::move(reply));
}

Task<ControlReply> list(const ControlApi& api, ControlRequest&) {
  json::array all;
  for (const auto& session : api.runtime.sessions().list()) all.emplace_back(describe(*session));
  co_return json_reply(200, std::move(all));
}

ControlReply no_such_session(std::string_view id) {
  return control_error(404, concat("there is no live session '", id, "'"));
}

Task<ControlReply> show(const ControlApi& api, ControlRequest& call) {
  const auto session = api.runtime.sessions().find(call.id);
  if (!session) co_return no_such_session(call.id);
  co_return json_reply(200, describe(*session));
}

Task<ControlReply> revoke(const ControlApi& api, ControlRequest& call) {
  const auto session = api.runtime.sessions().find(call.id);
  if (!session) co_return no_such_session(call.id);
  api.runtime.revoke(call.id);
  co_return json_reply(200, describe(*session));
}

constexpr ControlRoute routes[] = {
    {.method = "GET", .path = "/v1/sessions", .handler = list},
    {.method = "POST", .path = "/v1/sessions", .handler = create, .while_draining = false},
    {.method = "GET", .path = "/v1/sessions/{id}", .handler = show},
    {.method = "DELETE", .path = "/v1/sessions/{id}", .handler = revoke},
};

}  // namespace

ControlRoutes session_routes() {
  return routes;
}

}  // namespace sallyport::runtime
