// The ledger that the configuration names.
#pragma once

#include "proxy/ledger/clerk.hpp"
#include "proxy/runtime/config.hpp"

namespace sallyport::runtime {

// What the ledger calls this gateway.
std::string node_name(const Config& config);
// `secrets` must outlive it.
Result<std::unique_ptr<ledger::Clerk>> open_clerk(const Config& config, vault::Secrets& secrets);
// One line on what it holds. Nothing is made or changed.
Result<std::string> inspect_session_store(const Config& config, vault::Secrets& secrets);

}  // namespace sallyport::runtime
