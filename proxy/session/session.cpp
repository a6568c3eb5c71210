#include "proxy/session/session.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"
#include "proxy/session/token.hpp"

namespace sallyport::session {

Session::Session(Description description, std::shared_ptr<const policy::Binding> binding, Grant& grant)
    : description_(std::move(description)), binding_(std::move(binding)) {
  if (description_.expires) {
    latest_end_ = std::chrono::steady_clock::now() + (*description_.expires - description_.created);
  }
  grant.password = new_token("");
  password_hash_ = sha256(grant.password);
  for (const policy::Credential& credential : binding_->credentials()) {
    const std::string& token = grant.tokens[credential.name] = new_token(credential.prefix);
    token_hashes_.emplace_back(sha256(token), credential.name);
  }
}

bool Session::is_live() const {
  if (ended_.load(std::memory_order_relaxed)) return false;
  return !description_.expires ||
         (std::chrono::system_clock::now() < *description_.expires && std::chrono::steady_clock::now() < latest_end_);
}

// Comparing hashes leaks nothing of the token through timing.
std::string_view Session::credential_of(std::string_view text) const {
  if (!has_token_shape(text)) return {};
  const Digest hash = sha256(text);
  for (const auto& [known, credential] : token_hashes_) {
    if (known == hash) return credential;
  }
  return {};
}

std::optional<policy::Tokens::Handed> Session::handed(std::string_view text, const policy::Request& request) const {
  const auto found = handed_out_.find(text);
  if (!found) return std::nullopt;
  const auto covers = [&](const Destination& destination) { return destination.covers(request); };
  return Handed{found->credential, std::ranges::any_of(found->destinations, covers)};
}

std::string Session::signing_key(std::string_view token) const {
  constexpr std::size_t usual_size = 40;
  return hex_encode(view_of(hmac_sha256(view_of(password_hash_), token))).substr(0, usual_size);
}

bool Session::has_password(std::string_view password) const {
  return sha256(password) == password_hash_;
}

std::shared_ptr<const policy::Binding> Session::binding() const {
  const std::lock_guard lock(mutex_);
  return binding_;
}

void Session::rebind(std::shared_ptr<const policy::Binding> binding) {
  const std::lock_guard lock(mutex_);
  binding_ = std::move(binding);
  generation_.fetch_add(1, std::memory_order_release);
}

}  // namespace sallyport::session
