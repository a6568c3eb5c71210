// All that happens to the journal after it is written: exporting, closing ended chains, and retention. None of it
// runs on a caller's thread.
#pragma once

#include <memory>

#include "proxy/audit/settings.hpp"
#include "proxy/vault/secrets.hpp"

namespace sallyport::audit {

struct ExportStatus {
  std::string name;
  std::uint64_t delivered = 0, rejected = 0, failures = 0;  // By this process.
  std::uint64_t owed_bytes = 0;
  std::optional<std::int64_t> oldest_owed_ms;
  std::uint64_t rejected_in_all = 0;  // By every process, since the cursor was made.
  bool met_damage = false;
};

struct Survey {
  std::uint64_t journal_bytes = 0, disk_bytes = 0, free_bytes = 0;
  std::vector<ExportStatus> exports;
};

class Keeper {
 public:
  struct State;
  // The journal must exist. Exporters to standard output wait for `use_standard_output`.
  static Result<std::unique_ptr<Keeper>> start(const Settings& settings, const vault::Settings& secrets);
  explicit Keeper(std::unique_ptr<State> state);
  ~Keeper();

  void use_standard_output();
  // Gives the exporters a short while for what is owed, and stops. Call it once this process's chains have ended.
  void finish();
  // Closes ended chains now, without waiting for their turn.
  Status close_ended_chains();
  // It reads files. For one thread at a time.
  Result<Survey> survey();

 private:
  std::unique_ptr<State> state_;
};

}  // namespace sallyport::audit
