// The `upstream` section's types, under the names that the network code uses.
#pragma once

#include "proxy/base/upstream.hpp"

namespace sallyport::net {

using sallyport::ConnectTo;
using sallyport::ParentProxy;
using sallyport::Upstream;

}  // namespace sallyport::net
