#include "proxy/vault/hashicorp.hpp"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "proxy/base/text.hpp"
#include "proxy/outbound/http_client.hpp"
#include "proxy/vault/value.hpp"

namespace sallyport::vault {
namespace {

namespace json = boost::json;

// A JSON reply, kept in memory that is wiped.
class Document {
 public:
  explicit Document(const Secret& body)
      : memory_(max_growth * body.reveal().size() + 1024, '\0'),
        resource_(reinterpret_cast<unsigned char*>(memory_.data()), memory_.size()),
        root_(json::storage_ptr(&resource_)) {
    json::error_code leaves_null;
    root_ = json::parse(body.reveal(), leaves_null, &resource_);
  }
  ~Document() {
    root_ = nullptr;
    wipe(memory_);
  }

  const json::value* find(std::initializer_list<std::string_view> path) const {
    const json::value* at = &root_;
    for (const std::string_view key : path) {
      at = at != nullptr && at->is_object() ? at->get_object().if_contains(key) : nullptr;
    }
    return at;
  }
  std::string_view text(std::initializer_list<std::string_view> path) const {
    const json::value* found = find(path);
    return found != nullptr && found->is_string() ? std::string_view(found->get_string()) : std::string_view();
  }

 private:
  static constexpr std::size_t max_growth = 16;  // From JSON text to its tree.

  std::string memory_;
  json::monotonic_resource resource_;
  json::value root_;
};

std::string setting_or(const std::string& setting, const char* name) {
  return setting.empty() ? std::string(variable(name)) : setting;
}

// Vault's own words stay out of it: whatever answered may have echoed the token.
Error refusal(long status, const Secret& token) {
  if (status == 401 || status == 403) {
    return Error{token.empty()
                     ? "there is no Vault token: set VAULT_TOKEN or vault.token, or run `vault login`"
                     : "Vault refused: the token is bad or expired, may not read this, or the mount is absent"};
  }
  if (status == 404) return Error{"Vault has no such secret (for KV 2, leave data/ out of the path)"};
  if (status == 503) return Error{"Vault is sealed or unavailable"};
  if (status / 100 == 3) return Error{"Vault answered with a redirect, which is not followed: use the active node"};
  return Error{"Vault answered with status " + std::to_string(status)};
}

class Client {
 public:
  Client(const VaultSettings& settings, const Secret& token, const std::atomic<bool>& cancelled)
      : token_(token),
        address_(setting_or(setting_or(settings.address, "VAULT_AGENT_ADDR"), "VAULT_ADDR")),
        name_space_(setting_or(settings.name_space, "VAULT_NAMESPACE")) {
    while (address_.ends_with('/')) address_.pop_back();
    request_.headers = {{"X-Vault-Request", "true"}};
    if (!token.empty()) request_.headers.push_back({"X-Vault-Token", token.reveal()});
    if (!name_space_.empty()) request_.headers.push_back({"X-Vault-Namespace", name_space_});
    request_.tls = {.ca_file = setting_or(settings.ca_file, "VAULT_CACERT"),
                    .certificate_file = setting_or({}, "VAULT_CLIENT_CERT"),
                    .key_file = setting_or({}, "VAULT_CLIENT_KEY"),
                    .server_name = setting_or({}, "VAULT_TLS_SERVER_NAME")};
    if (request_.tls.ca_file.empty()) request_.tls.ca_folder = variable("VAULT_CAPATH");
    request_.cancelled = &cancelled;
  }

  // The body of a successful reply.
  Result<Secret> get(std::string_view path) {
    if (address_.empty()) return Error{"Vault has no address: set VAULT_ADDR or vault.address"};
    request_.url = address_ + "/v1";
    while (!path.empty()) request_.url += "/" + percent_encode(take_until(path, '/'));
    auto response = outbound::call(request_);
    if (!response) return Error{"cannot ask Vault: " + response.error().message};
    if (response->status != 200) return refusal(response->status, token_);
    return std::move(response->body);
  }

 private:
  const Secret& token_;
  std::string address_, name_space_;
  outbound::Request request_;
};

struct Location {
  std::string path;
  bool versioned = false;
};

// Any token that may read a path may ask for its mount. Other engines act when they are read, or give out logins.
Result<Location> locate(Client& client, const std::string& name) {
  const auto reply = client.get("sys/internal/ui/mounts/" + name);
  if (!reply) return reply.error();
  const Document mount(*reply);
  const std::string_view type = mount.text({"data", "type"});
  const std::string_view root = mount.text({"data", "path"});
  if (type != "kv" && type != "generic") return Error{"the path is not in a key-value engine of Vault"};
  if (!root.ends_with('/') || !name.starts_with(root)) return Error{"expected vault://MOUNT/PATH#FIELD"};
  if (mount.text({"data", "options", "version"}) != "2") return Location{name, false};
  return Location{concat(root, "data/", name.substr(root.size())), true};
}

}  // namespace

std::string vault_token_file() {
  const std::string_view home = variable("HOME");
  return home.empty() ? "" : concat(home, "/.vault-token");
}

Result<Secret> read_from_vault(const VaultSettings& settings, const Secret& token, const policy::SecretRef& reference,
                               const std::atomic<bool>& cancelled) {
  Client client(settings, token, cancelled);
  const auto location = locate(client, reference.name);
  if (!location) return location.error();
  const auto reply = client.get(location->path);
  if (!reply) return reply.error();
  const Document secret(*reply);
  const json::value* field =
      location->versioned ? secret.find({"data", "data", reference.field}) : secret.find({"data", reference.field});
  if (field == nullptr) return Error{"the secret in Vault has no such field"};
  if (field->is_string()) return make_secret(field->get_string());
  if (field->is_int64() || field->is_uint64()) return make_secret(json::serialize(*field));
  return Error{"the field in Vault is not text"};
}

}  // namespace sallyport::vault
