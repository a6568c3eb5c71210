#include "policy/patterns/place.hpp"

#include <algorithm>

#include "policy/body/json.hpp"
#include "policy/file/yaml.hpp"

namespace sallyport::policy {

bool is_http_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return is_alpha(c) || is_digit(c) || std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string_view::npos;
  });
}

bool is_rerouting_field(std::string_view name) {
  constexpr std::string_view family = "x-forwarded-";
  return may_be_same_name(name.substr(0, family.size()), family) || may_be_same_name(name, "forwarded") ||
         may_be_same_name(name, "x-original-url") || may_be_same_name(name, "x-rewrite-url");
}

Result<Place> Place::make(Kind kind, std::string_view name) {
  if (name.empty() || std::ranges::any_of(name, is_control) || (kind == Kind::header && !is_http_token(name))) {
    return Error{concat(yaml::quote(name), " is not a valid name")};
  }
  if (kind == Kind::json && name.find("${") == std::string_view::npos) {
    if (const auto pointer = body::JsonPointer::parse(name); !pointer) return pointer.error();
    return Place{kind, std::string(name)};
  }
  if (name.find('*') != std::string_view::npos || name.find("${") != std::string_view::npos) {
    return Error{"a name holds no wildcard or parameter"};
  }
  if (kind != Kind::header) return Place{kind, std::string(name)};
  constexpr std::string_view own[] = {"host",       "connection", "content-length",      "transfer-encoding", "te",
                                      "keep-alive", "upgrade",    "proxy-authorization", "proxy-connection"};
  std::string lowered = lower(name);
  if (is_rerouting_field(name) || std::ranges::find(own, lowered) != std::end(own)) {
    return Error{concat("the gateway removes or rewrites ", yaml::quote(name), ", so a policy cannot use it")};
  }
  return Place{kind, std::move(lowered)};
}

Result<Place> Place::parse(std::string_view text) {
  const std::string kind = lower(take_until(text, ':'));
  if (kind == "header") return make(Kind::header, trim(text));
  if (kind == "query") return make(Kind::query, trim(text));
  if (kind == "form") return make(Kind::form, trim(text));
  if (kind == "json") return make(Kind::json, trim(text));
  if (kind == "path" && text.empty()) return Place{Kind::path};
  if (kind == "websocket-protocol") return Place{Kind::header, std::string(subprotocol_field), std::string(trim(text))};
  return Error{"expected header:NAME, query:NAME, form:NAME, json:/POINTER, path or websocket-protocol"};
}

Result<Place> Place::parse_for_account(std::string_view text) {
  if (istarts_with(text, "header:") || istarts_with(text, "query:") || istarts_with(text, "json:")) return parse(text);
  return Error{"expected header:NAME, query:NAME or json:/POINTER"};
}

}  // namespace sallyport::policy
