#include "proxy/ledger/account.hpp"

namespace sallyport::ledger {
namespace {

// A crash wastes at most this many of a session's addresses.
constexpr session::AddressIndex address_block = 2048;

}  // namespace

Tally Account::take(session::Session& session) {
  upload_ = session.usage().upload.own();
  download_ = session.usage().download.own();
  return {session.description().id, upload_, download_, asked_mark_, false, session.names().take_unsaved()};
}

std::optional<Tally> Account::take_due(session::Session& session, bool gives_addresses) {
  const session::AddressIndex next = session.names().next_address();
  const bool runs_low = gives_addresses && next + address_block / 2 > asked_mark_;
  if (runs_low) asked_mark_ = next + address_block;
  const session::Usage& usage = session.usage();
  const bool used = usage.upload.own() != upload_ || usage.download.own() != download_ || session.names().has_unsaved();
  return runs_low || used ? std::optional(take(session)) : std::nullopt;
}

std::optional<Tally> Account::take_last(session::Session& session) {
  if (asked_mark_ == 0) return take_due(session, false);
  asked_mark_ = session.names().next_address();
  Tally tally = take(session);
  tally.last = true;
  return tally;
}

void Account::note_saved(session::Session& session, const Tally& tally) {
  saved_mark_ = std::max(saved_mark_, tally.address_mark);
  session.names().allow_below(saved_mark_);
}

void Account::merge(session::Session& session, const Tally& others) const {
  session.usage().upload.raise_others(others.upload);
  session.usage().download.raise_others(others.download);
  session.names().skip_to(others.address_mark);
  for (const session::UsedName& used : others.names) session.names().merge(used);
}

}  // namespace sallyport::ledger
