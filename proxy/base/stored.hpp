// What the files of a state folder share: a private folder each, and a first line with their format and version.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proxy/base/result.hpp"

namespace sallyport {

struct StoredFormat {
  std::string_view name;
  unsigned version;

  // "NAME VERSION\n".
  std::string heading() const;
  // What follows the heading. Another format or a newer version is an error that names `path`.
  Result<std::string_view> body_of(std::string_view content, std::string_view path) const;
};

Error written_by_newer_release(std::string_view path, std::uint64_t version);

// Makes the state folder and the folder `name` in it, and returns the latter's path.
Result<std::string> make_state_folder(const std::string& state_dir, std::string_view name);

// True only if nothing has this name. A file that cannot be examined is not missing, so it is never replaced.
bool is_missing(const std::string& path);

}  // namespace sallyport
