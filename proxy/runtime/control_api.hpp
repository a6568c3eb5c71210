// The control API's routes: JSON in, JSON out.
#pragma once

#include "proxy/runtime/client_env.hpp"
#include "proxy/runtime/runtime.hpp"

namespace sallyport::runtime {

struct ControlReply {
  std::uint16_t status = 200;
  std::string body;  // On an error, {"message": ...}.
};

struct ControlApi {
  Runtime& runtime;
  const PolicySet& policies;
  TrustFiles trust;
  Endpoint proxy;

  ControlReply handle(std::string_view method, std::string_view target, std::string_view body) const;
};

ControlReply control_error(std::uint16_t status, std::string_view message);

}  // namespace sallyport::runtime
