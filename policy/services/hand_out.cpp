#include "policy/services/hand_out.hpp"

#include "policy/patterns/place.hpp"

namespace sallyport::policy {
namespace {

ReplyPlace read_place(const yaml::Node& node) {
  std::string_view name = node.text();
  const std::string_view kind = take_until(name, ':');
  if (kind == "json") return {{}, node.at.require(body::JsonPointer::parse(name))};
  if (kind != "header" || !is_http_token(name)) node.fail("expected header:NAME or json:/POINTER");
  return {std::string(name), {}};
}

}  // namespace

std::vector<HandOut> read_hand_outs(const yaml::Node& node) {
  std::vector<HandOut> all;
  for (const yaml::Node* item : node.nonempty_list()) {
    item->expect_keys({"token", "for"});
    HandOut& hand_out = all.emplace_back(HandOut{read_place(item->get("token")), {}});
    const yaml::Node* url = item->find("for");
    if (url == nullptr) continue;
    hand_out.url = read_place(*url);
    if (hand_out.url->header.empty() != hand_out.token.header.empty()) {
      url->fail("'token' and 'for' must both be headers, or both be in the body");
    }
  }
  return all;
}

}  // namespace sallyport::policy
