#include "policy/workbench/recorded.hpp"

#include <algorithm>

#include "policy/document.hpp"

namespace sallyport::policy {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t longest_inert = 255, longest_shown = 200;
constexpr std::string_view git_services[] = {"git-upload-pack", "git-receive-pack"};
constexpr std::uint8_t fetch_bit = 1, push_bit = 2;

bool is_word_or(char c, std::string_view punctuation) {
  return is_alpha(c) || is_digit(c) || punctuation.find(c) != npos;
}

void add_token(Example& example, const Document& document, const std::string& credential) {
  const auto index = document.credentials.find(credential);
  if (!index || document.credentials.uses[*index].in.empty()) return;
  const Place& place = document.credentials.uses[*index].in.front();
  const std::string token = concat("{token:", credential, "}");
  if (place.kind == Place::Kind::query) {
    example.url += concat(example.url.find('?') == npos ? "?" : "&", percent_encode(place.name), "=", token);
  } else if (place.kind == Place::Kind::header) {
    const std::string before = place.name == "authorization" ? "Bearer " : place.subprotocol.value_or("");
    example.headers.emplace_back(place.name, before + token);
  }
}

}  // namespace

std::string Recorded::origin() const {
  const auto parsed = Host::parse(host);
  if (!parsed || port == 0 || !is_inert(parsed->text())) return "";
  return concat(name_of(scheme), "://", Authority{*parsed, port}.text(default_port(scheme)));
}

std::string Recorded::url() const {
  std::string text = origin();
  if (kind != Kind::request) return text;
  if (!path.starts_with('/')) text += '/';
  for (const char c : path) {
    text += is_word_or(c, "-._~/%@:+=,;!&()*") ? std::string(1, c) : percent_encode({&c, 1});
  }
  return text;
}

std::string Recorded::shown() const {
  const bool is_name = kind == Kind::name || origin().empty();
  const std::string text = is_name ? host : concat(kind == Kind::stream ? "CONNECT" : method, " ", url());
  return concat(printable(text.substr(0, longest_shown)), text.size() > longest_shown ? "..." : "");
}

bool Recorded::may_have_body() const {
  return kind == Kind::request && !iequals(method, "GET") && !iequals(method, "HEAD") && method != "WEBSOCKET";
}

bool Recorded::is_push() const {
  return !refs.empty() || (may_have_body() && lower(percent_decode(path).value_or(path)).find(git_services[1]) != npos);
}

std::vector<std::string> Recorded::ref_list() const {
  std::vector<std::string> list;
  for (std::string_view rest = refs; !rest.empty();) list.emplace_back(take_until(rest, ' '));
  return list;
}

GitQueries::GitQueries(const History& history) {
  for (const auto& [request, sightings] : history) {
    for (std::size_t i = 0; i < std::size(git_services); ++i) {
      if (request.method != "POST" || !request.path.ends_with(git_services[i])) continue;
      const std::string url = request.url();
      posts_[concat(url.substr(0, url.size() - git_services[i].size()), "info/refs")] |= i == 0 ? fetch_bit : push_bit;
    }
  }
}

std::vector<std::string> GitQueries::of(const Recorded& request) const {
  if (request.may_have_body() || !request.path.ends_with("/info/refs")) return {""};
  const auto found = posts_.find(request.url());
  std::uint8_t kinds = found == posts_.end() ? fetch_bit | push_bit : found->second;
  if (request.action == "read" || request.action == "push") kinds = request.action == "read" ? fetch_bit : push_bit;
  std::vector<std::string> queries;
  if ((kinds & fetch_bit) != 0) queries.push_back(concat("?service=", git_services[0]));
  if ((kinds & push_bit) != 0) queries.push_back(concat("?service=", git_services[1]));
  return queries;
}

Example example_of(const Recorded& request, std::string_view query, const Policy& policy) {
  const Document& document = policy.document();
  Example example{request.kind == Recorded::Kind::stream ? "CONNECT" : request.method, concat(request.url(), query)};
  if (request.is_push()) example.body = push_body(request.ref_list());
  if (request.reason != Reason::missing_token) add_token(example, document, request.credential);
  if (request.foreign) example.headers.emplace_back("authorization", "Bearer someone-else's-credential");
  if (const auto address = IpAddress::parse(request.address)) example.addresses.push_back(*address);
  example.tenant = request.tenant;
  for (const auto& param : request.params) {
    if (document.params.contains(param.first)) example.params.insert(param);
  }
  return example;
}

bool is_inert(std::string_view text) {
  return !text.empty() && text.size() <= longest_inert &&
         std::ranges::all_of(text, [](char c) { return is_word_or(c, "-._~@:/+=,"); });
}

std::string quoted_scalar(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

}  // namespace sallyport::policy
