// Revocations that the ledger could not take, in a file, so that a restart does not undo them.
#pragma once

#include <set>
#include <string>

#include "proxy/base/result.hpp"

namespace sallyport::ledger {

using SessionIds = std::set<std::string>;

Result<SessionIds> read_owed(const std::string& path);
// With no `ids`, it removes the file.
Status write_owed(const std::string& path, const SessionIds& ids);

}  // namespace sallyport::ledger
