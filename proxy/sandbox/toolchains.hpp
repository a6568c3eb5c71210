// Finds what the programs on PATH need in order to run.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sallyport::sandbox {

// The folders of `search_path` that are not the system's, the parts of the installations around them, and the same
// for what their links point to. An installation's other files stay out: ~/.cargo holds a login beside `bin`.
// No link that a sandbox `can_change` is followed, or one run would choose what the next one shows.
std::vector<std::string> toolchain_paths(const std::string& search_path, const std::string& home,
                                         const std::function<bool(const std::string&)>& can_change);

}  // namespace sallyport::sandbox
