// Which domains hold the names of many unrelated owners.
#pragma once

#include <string>

namespace sallyport::policy {

// Whether `domain` is a public suffix (github.io) or has one below it (amazonaws.com). The root is empty.
bool is_or_holds_public_suffix(const std::string& domain);

}  // namespace sallyport::policy
