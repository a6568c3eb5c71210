// Makes the gateway the only way out of a network namespace. Both calls act on the calling thread's
// namespace and need CAP_NET_ADMIN there.
#pragma once

#include <memory>
#include <vector>

#include "proxy/base/file.hpp"

namespace sallyport::sandbox {

// One socket of each kind for IPv4 and, where the kernel has it, one for IPv6. None blocks.
struct Listeners {
  std::vector<UniqueFd> tcp, dns_udp, dns_tcp;
  // The connection to nftables. The last process to drop it waits for the kernel, 10 to 30 ms.
  std::shared_ptr<void> nftables;
};

// For a new namespace, which has no route: raises `lo` and sends every destination to it.
Status route_everything_to_loopback();

// Opens the listeners and redirects to them port 53, and TCP for all but the namespace's own loopback.
// Any other packet is rejected, whatever its interface. Calling it again replaces the earlier rules.
Result<Listeners> capture_traffic();

}  // namespace sallyport::sandbox
