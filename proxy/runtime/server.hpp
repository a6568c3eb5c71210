// The life of `serve`: start, reload on SIGHUP, drain on SIGTERM.
#pragma once

#include <functional>

#include "proxy/runtime/config.hpp"

namespace sallyport::runtime {

// Returns when the gateway has stopped. `ready` is called once everything listens.
Status serve(const Config& config,
             const std::function<void(const Config::Listen& bound, const std::string& control_socket)>& ready);

}  // namespace sallyport::runtime
