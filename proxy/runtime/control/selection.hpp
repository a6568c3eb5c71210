// Which sessions a listing shows.
#pragma once

#include "proxy/runtime/registry.hpp"

namespace sallyport::runtime {

// Oldest first; with `limit` or `after`, by id, so that a page follows the last whatever has ended meanwhile.
Result<std::vector<Registry::Session>> select_sessions(Registry& registry,
                                                       std::span<const std::pair<std::string, std::string>> query);

}  // namespace sallyport::runtime
