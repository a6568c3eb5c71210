#include "proxy/credentials/spending.hpp"

#include "proxy/base/text.hpp"
#include "proxy/credentials/aws_resigning.hpp"
#include "proxy/credentials/swap.hpp"

namespace sallyport::credentials {
namespace {

aws::Time now() {
  return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
}

}  // namespace

Spending::Spending(session::Session& session, const policy::Decision& decision,
                   std::function<void(std::string_view)> on_redaction)
    : session_(session), decision_(decision) {
  redaction_.watch.on_found = std::move(on_redaction);
}

Spending::~Spending() = default;

bool Spending::signs() const {
  return decision_.credential != nullptr && decision_.credential->type == policy::Credential::Type::aws &&
         spends_secret(decision_);
}

Task<Outcome<Done>> Spending::verify(const http::RequestHead& received, http::Source& body, std::size_t most_held) {
  resigning_ = std::make_unique<aws::Resigning>();
  return resigning_->verify(received, session_, *decision_.credential, body, most_held, now());
}

void Spending::watch_for_secrets(http::RequestHead& outgoing) {
  constexpr std::string_view basic = "Basic ";
  Needles& needles = redaction_.watch.needles;
  needles.add(material_->secret.reveal());
  needles.add(material_->session_token.reveal());
  for (const http::Field& field : outgoing.fields.list) {
    if (!field.value.starts_with(basic) || !outgoing.fields.is_secret(field.value)) continue;
    needles.add(field.value.substr(basic.size(), field.value.find('=') - basic.size()));
  }
}

Outcome<Done> Spending::prepare(std::shared_ptr<const vault::Material> material, http::RequestHead& outgoing) {
  material_ = std::move(material);
  outgoing_ = &outgoing;
  const Status edited = apply_edits(decision_, secret(), outgoing);
  if (!edited) {
    return Failure{Reason::secret_unavailable, concat("the secret of credential '", decision_.credential->name,
                                                      "' is unusable: ", edited.error().message)};
  }
  const bool redacts = material_ && decision_.credential->redact;
  if (redacts) watch_for_secrets(outgoing);
  if (reads_reply()) offer_readable_encodings(outgoing);
  if (!signs()) return Done{};
  auto signed_again = resigning_->sign(*material_, *decision_.credential, outgoing, now());
  if (redacts) redaction_.watch.needles.add(resigning_->signature());
  return signed_again;
}

http::Source& Spending::upload(http::Source& body) {
  return resigning_ ? resigning_->upload(body) : body;
}

bool Spending::reads_reply() const {
  return !redaction_.watch.needles.empty();
}

Task<Outcome<http::Source*>> Spending::download(http::ResponseHead& head, http::Source& body) {
  redaction_.clean(head);
  return redaction_.open(*outgoing_, head, body);
}

}  // namespace sallyport::credentials
