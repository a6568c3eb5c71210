// The leases that processes of a state folder have yet to revoke, kept on disk to outlive a crash.
#pragma once

#include <mutex>
#include <vector>

#include "proxy/base/file.hpp"

namespace sallyport::vault {

struct LeaseRecord {
  std::string file, id;
};

// For the leases of one Vault and namespace. Safe between threads and processes.
class LeaseRecords {
 public:
  LeaseRecords(std::string state_dir, std::string_view address, std::string_view name_space);

  Result<LeaseRecord> add(std::string_view id);
  static void remove(const LeaseRecord& record);
  // Those of processes that have ended.
  std::vector<LeaseRecord> orphans();

 private:
  Status claim();

  const std::string state_dir_, vault_;
  std::mutex mutex_;
  UniqueFd lock_;
  std::uint64_t owner_ = 0, serial_ = 0;
  bool warned_ = false;
};

}  // namespace sallyport::vault
