#include "proxy/credentials/spending.hpp"

#include "proxy/base/text.hpp"
#include "proxy/credentials/aws_resigning.hpp"
#include "proxy/credentials/handing.hpp"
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
  for (const policy::Edit& edit : decision_.swaps_back) {
    const auto& handed = swapped_back_.emplace_back(swap_back(edit, session_.handed_out(), outgoing.fields));
    if (!handed) return Failure{Reason::foreign_credential, "the request's token has made way for newer ones"};
    if (!http::is_field_value(handed->secret.reveal())) {
      return Failure{Reason::secret_unavailable, "what the service handed out cannot stand in a header"};
    }
    if (decision_.credential == nullptr || decision_.credential->redact)
      redaction_.watch.needles.add(handed->secret.reveal());
  }
  const Status edited = apply_edits(decision_, secret(), outgoing);
  if (!edited) {
    return Failure{Reason::secret_unavailable, concat("the secret of credential '", decision_.credential->name,
                                                      "' is unusable: ", edited.error().message)};
  }
  const bool redacts = material_ && decision_.credential->redact;
  if (redacts) watch_for_secrets(outgoing);
  if (reads_reply()) offer_readable_encodings(outgoing);
  if (decision_.handing_route != nullptr) {
    // What one handed-out credential earns is bound to the same credential of the policy.
    std::string_view spent = material_ ? std::string_view(decision_.credential->name) : std::string_view();
    for (const auto& handed : swapped_back_) spent = spent.empty() ? handed->credential : spent;
    handing_ = std::make_unique<Handing>(decision_, session_.handed_out(), spent, outgoing);
  }
  if (!signs()) return Done{};
  auto signed_again = resigning_->sign(*material_, *decision_.credential, outgoing, now());
  if (redacts) redaction_.watch.needles.add(resigning_->signature());
  return signed_again;
}

http::Source& Spending::upload(http::Source& body) {
  return resigning_ ? resigning_->upload(body) : body;
}

bool Spending::reads_reply() const {
  return handing_ || !redaction_.watch.needles.empty();
}

// This comes before redaction: some services hand out the very login that they were sent.
Task<Outcome<http::Source*>> Spending::take_handed_out(http::ResponseHead& head, http::Source& body) {
  auto stage = co_await handing_->take(head, body);
  if (stage && !redaction_.watch.needles.empty()) stage = co_await redact(head, **stage);
  co_return stage;
}

Task<Outcome<http::Source*>> Spending::download(http::ResponseHead& head, http::Source& body) {
  return handing_ ? take_handed_out(head, body) : redact(head, body);
}

Task<Outcome<http::Source*>> Spending::redact(http::ResponseHead& head, http::Source& body) {
  redaction_.clean(head);
  return redaction_.open(*outgoing_, head, body);
}

}  // namespace sallyport::credentials
