// The paths that a policy or configuration names.
#pragma once

#include <string>
#include <string_view>

namespace sallyport::policy {

// `path` without dot segments. A relative one starts at `folder`, or with none at the working
// directory, and `~/` starts at $HOME.
std::string absolute_path(std::string_view path, std::string_view folder = {});
// Absolute; the working directory for an empty `file`.
std::string folder_of(std::string_view file);
// The file's name without its folder and ending.
std::string stem_of(std::string_view file);

}  // namespace sallyport::policy
