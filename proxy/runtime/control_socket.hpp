// HTTP on the state folder's control socket, from both ends.
#pragma once

#include "proxy/net/task.hpp"
#include "proxy/runtime/control_api.hpp"

namespace sallyport::runtime {

constexpr const char* control_socket_name = "admin.sock";

// Until cancelled.
net::Task<> serve_control(UniqueFd listener, const ControlApi& api);

// Blocks, for a bounded time. The gateway gets copies of `descriptors`.
Result<ControlReply> call_control(const std::string& state_dir, std::string_view method, std::string_view target,
                                  std::string_view body = {}, std::span<const int> descriptors = {});

}  // namespace sallyport::runtime
