// Tells systemd, or whatever else has set NOTIFY_SOCKET, how `serve` stands.
#pragma once

#include <cstdint>

namespace sallyport::runtime {

enum class ServiceState : std::uint8_t { ready, reloading, stopping };

// A failure is logged.
void tell_service_manager(ServiceState state);

}  // namespace sallyport::runtime
