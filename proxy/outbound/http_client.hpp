// The gateway's own HTTP calls. They block, so they never run on a worker.
#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "proxy/base/result.hpp"
#include "proxy/base/secret.hpp"

namespace sallyport::outbound {

struct Tls {
  std::string ca_file, ca_folder;  // If either is set, it replaces the system's roots.
  std::string certificate_file, key_file;
  std::string server_name;  // Verified in place of the URL's host.
};

struct Header {
  std::string_view name, value;
};

struct Request {
  std::string url;  // From the operator: it does not pass the address guard.
  std::vector<Header> headers;
  Tls tls;
  std::chrono::milliseconds timeout{5000};  // For the whole call.
  std::size_t max_response_bytes = 2 << 20;
  const std::atomic<bool>* cancelled = nullptr;
};

struct Response {
  long status = 0;
  Secret body;
};

// HTTP or HTTPS, always verified. It follows no redirect and uses no proxy from the environment.
Result<Response> get(const Request& request);

}  // namespace sallyport::outbound
