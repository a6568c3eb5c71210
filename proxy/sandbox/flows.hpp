// Makes the kernel forget connections, in the calling thread's network namespace.
#pragma once

#include "proxy/base/address.hpp"
#include "proxy/base/result.hpp"

namespace sallyport::sandbox {

// Drops conntrack's entries for an IPv4 source, and aborts the TCP sockets that talk to it: a closed socket
// goes on sending what it holds, to whoever has the address by then.
Status forget_flows_from(IpAddress source);

// Drops conntrack's entries for UDP. One that stays in use would keep its redirect to a closed port for ever.
Status forget_udp_flows();

}  // namespace sallyport::sandbox
