// How an administrator's commands reach the installed service, without leaving files in its state that it cannot use.
#pragma once

#include <string_view>

#include "proxy/cli/command.hpp"

namespace sallyport::cli {

constexpr const char* service_config_file = "/etc/sallyport/config.yaml";
// systemd makes it at the first start, so it tells that there is a service, and its owner is the service's user.
constexpr const char* service_state_dir = "/var/lib/sallyport";

// For root and the service's user, fills in the service's configuration where `common` names nothing. Root becomes that
// user if `command`, such as "secret set", writes to a state folder of theirs.
Status join_service(std::string_view command, Common& common);

}  // namespace sallyport::cli
