#include "proxy/vault/vault_api.hpp"

#include "proxy/base/text.hpp"
#include "proxy/vault/value.hpp"

namespace sallyport::vault {
namespace {

constexpr std::chrono::seconds creation_timeout{15};

std::string setting_or(std::string_view setting, std::string_view suffix) {
  return std::string(setting.empty() ? vault_variable(suffix) : setting);
}

// A standby names the active node.
bool may_follow(const std::string& from, const outbound::Response& response) {
  return response.status == 307 && (istarts_with(response.location, "https://") ||
                                    (istarts_with(response.location, "http://") && istarts_with(from, "http://")));
}

}  // namespace

std::string_view vault_variable(std::string_view suffix) {
  const std::string_view value = variable(concat("VAULT_", suffix).c_str());
  return value.empty() ? variable(concat("BAO_", suffix).c_str()) : value;
}

std::string vault_token_file() {
  const std::string_view home = variable("HOME");
  return home.empty() ? "" : concat(home, "/.vault-token");
}

Fault VaultReply::fault() const {
  if (status == 401 || status == 403) {
    return {"Vault refused: the token is bad, expired or missing, may not do this, or the mount is absent"};
  }
  if (status == 404) return {"Vault has no such secret (for KV 2, leave data/ out of the path)"};
  if (status == 503) return {"Vault is sealed or unavailable", true};
  if (status / 100 == 3) return {"Vault answered with a redirect that is not followed: use the active node", true};
  return {"Vault answered with status " + std::to_string(status), is_outage_status(status)};
}

VaultApi::VaultApi(const VaultSettings& settings, const outbound::Network& network, const std::atomic<bool>& cancelled)
    : address_(setting_or(setting_or(settings.address, "AGENT_ADDR"), "ADDR")),
      name_space_(setting_or(settings.name_space, "NAMESPACE")) {
  while (address_.ends_with('/')) address_.pop_back();
  common_.tls = {.ca_file = setting_or(settings.ca_file, "CACERT"),
                 .certificate_file = setting_or({}, "CLIENT_CERT"),
                 .key_file = setting_or({}, "CLIENT_KEY"),
                 .server_name = setting_or({}, "TLS_SERVER_NAME")};
  if (common_.tls.ca_file.empty()) common_.tls.ca_folder = vault_variable("CAPATH");
  common_.cancelled = &cancelled;
  common_.upstream = &network;
}

Answer<VaultReply> VaultApi::call(const VaultCall& call, std::string_view token) const {
  if (address_.empty()) return Fault{"Vault has no address: set VAULT_ADDR or vault.address"};
  outbound::Request request = common_;
  request.url = address_ + "/v1";
  for (std::string_view rest = call.path; !rest.empty();) request.url += "/" + percent_encode(take_until(rest, '/'));
  request.headers = {{"X-Vault-Request", "true"}};
  if (!token.empty()) request.headers.push_back({"X-Vault-Token", token});
  if (!name_space_.empty()) request.headers.push_back({"X-Vault-Namespace", name_space_});
  if (!call.body.empty()) {
    request.method = "POST";
    request.body = call.body;
    request.headers.push_back({"Content-Type", "application/json"});
  }
  if (call.creates) {
    request.timeout = creation_timeout;
    request.cancelled = nullptr;
  }
  auto response = outbound::call(request);
  if (response && may_follow(request.url, *response)) {
    request.url = response->location;
    response = outbound::call(request);
  }
  if (!response) return Fault{"cannot ask Vault: " + response.error().message, true};
  return VaultReply{response->status, JsonDocument(response->body)};
}

}  // namespace sallyport::vault
