// Trusted certificates in the form that Java reads.
#pragma once

#include <string>
#include <string_view>

#include "proxy/base/result.hpp"

namespace sallyport::certs {

// The bytes of a JKS trust store that holds every certificate in `pem`. Its password is Java's usual "changeit",
// which a reader need not give.
Result<std::string> java_store(std::string_view pem);

}  // namespace sallyport::certs
