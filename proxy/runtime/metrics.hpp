// The gateway's state in Prometheus's text format. Every label comes from an enum or from the configuration.
#pragma once

#include "proxy/audit/keeper.hpp"
#include "proxy/gateway/services.hpp"

namespace sallyport::runtime {

// These take nothing that a worker waits for while it serves a request.
std::string metrics_text(const gateway::Services& services, audit::Keeper& keeper);
bool journal_is_writable(const gateway::Services& services);

}  // namespace sallyport::runtime
