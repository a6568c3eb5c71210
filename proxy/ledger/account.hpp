// What the ledger has been told of one session's usage, and so what is left to tell.
#pragma once

#include "proxy/ledger/ledger.hpp"

namespace sallyport::ledger {

// For one thread.
class Account {
 public:
  // Nothing if all has been told. With `gives_addresses`, it keeps a block of synthetic addresses ahead of their use.
  std::optional<Tally> take_due(session::Session& session, bool gives_addresses);
  // The same for a process that is stopping, which gives back the addresses that it has not used.
  std::optional<Tally> take_last(session::Session& session);
  void note_saved(session::Session& session, const Tally& tally);
  bool has_addresses() const { return saved_mark_ > 0; }

  // What other processes have used.
  void merge(session::Session& session, const Tally& others) const;

 private:
  Tally take(session::Session& session);

  std::uint64_t upload_ = 0, download_ = 0;
  session::AddressIndex asked_mark_ = 0, saved_mark_ = 0;
};

}  // namespace sallyport::ledger
