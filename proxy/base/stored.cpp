#include "proxy/base/stored.hpp"

#include <sys/stat.h>

#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"

namespace sallyport {

std::string StoredFormat::heading() const {
  return concat(name, " ", std::to_string(version), "\n");
}

Result<std::string_view> StoredFormat::body_of(std::string_view content, std::string_view path) const {
  std::string_view line = take_until(content, '\n');
  const bool named = take_until(line, ' ') == name;
  const auto found = parse_decimal(line);
  if (!named || !found || *found == 0) return Error{concat(printable(path), " is damaged, or not a ", name, " file")};
  if (*found > version) return written_by_newer_release(path, *found);
  return content;
}

Error written_by_newer_release(std::string_view path, std::uint64_t version) {
  return Error{concat(printable(path), " has format version ", std::to_string(version),
                      ", which needs a newer release of Sallyport")};
}

Result<std::string> make_state_folder(const std::string& state_dir, std::string_view name) {
  std::string folder = concat(state_dir, "/", name);
  if (const Status made = make_private_folder(state_dir); !made) return made.error();
  if (const Status made = make_private_folder(folder); !made) return made.error();
  return folder;
}

bool is_missing(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) != 0 && errno == ENOENT;
}

}  // namespace sallyport
