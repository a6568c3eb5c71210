#include "policy/file/file_path.hpp"

#include <cstdlib>
#include <filesystem>

namespace sallyport::policy {

namespace fs = std::filesystem;

std::string absolute_path(std::string_view path, std::string_view folder) {
  if (const char* home = std::getenv("HOME"); home != nullptr && path.starts_with("~/")) {
    folder = home;
    path.remove_prefix(2);
  }
  const fs::path joined = fs::path(folder) / path;
  std::string text = (joined.is_absolute() ? joined : fs::current_path() / joined).lexically_normal().string();
  if (text.size() > 1 && text.ends_with('/')) text.pop_back();
  return text;
}

std::string folder_of(std::string_view file) {
  return absolute_path(fs::path(file).parent_path().string());
}

std::string stem_of(std::string_view file) {
  return fs::path(file).stem().string();
}

}  // namespace sallyport::policy
