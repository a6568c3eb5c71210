// All that credentials do to one exchange: the secret goes into the request, and is kept out of the reply.
#pragma once

#include "policy/decision.hpp"
#include "proxy/credentials/redaction.hpp"
#include "proxy/session/session.hpp"
#include "proxy/vault/material.hpp"

namespace sallyport::credentials {

namespace aws {
class Resigning;
}
class Handing;

// Its arguments, and the outgoing head, must outlive its use.
class Spending {
 public:
  // `on_redaction` is called at the first secret in the reply, with the part that held it.
  Spending(session::Session& session, const policy::Decision& decision,
           std::function<void(std::string_view)> on_redaction);
  ~Spending();

  // For a credential that signs, `verify` comes first. It may read up to `most_held` bytes of `body`.
  bool signs() const;
  Task<Outcome<Done>> verify(const http::RequestHead& received, http::Source& body, std::size_t most_held);
  // `outgoing` starts with the target and fields that were judged. `material` is null if no secret is spent.
  Outcome<Done> prepare(std::shared_ptr<const vault::Material> material, http::RequestHead& outgoing);
  // What replaces a token; null for nothing. A key that signs never travels, wherever the client has put its token.
  const Secret* secret() const { return material_ && !signs() ? &material_->secret : nullptr; }
  // The request's body as the origin gets it, anew for each attempt.
  http::Source& upload(http::Source& body);

  // If not, the reply needs neither of the two below.
  bool reads_reply() const;
  void clean_interim(http::ResponseHead& head) { redaction_.clean(head); }
  // Cleans the final head, and gives the reply's body as the client gets it.
  Task<Outcome<http::Source*>> download(http::ResponseHead& head, http::Source& body);

 private:
  void watch_for_secrets(http::RequestHead& outgoing);
  Task<Outcome<http::Source*>> take_handed_out(http::ResponseHead& head, http::Source& body);
  Task<Outcome<http::Source*>> redact(http::ResponseHead& head, http::Source& body);

  session::Session& session_;
  const policy::Decision& decision_;
  const http::RequestHead* outgoing_ = nullptr;
  std::shared_ptr<const vault::Material> material_;
  std::unique_ptr<aws::Resigning> resigning_;
  std::vector<std::shared_ptr<const session::HandedSecret>> swapped_back_;
  std::unique_ptr<Handing> handing_;
  Redaction redaction_;
};

}  // namespace sallyport::credentials
