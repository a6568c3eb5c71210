#include "proxy/sandbox/paths.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::sandbox {
namespace {

constexpr std::size_t max_links = 40;
constexpr std::size_t max_entries = 4096;
constexpr std::size_t max_mount_table_bytes = 16U << 20;

struct HostMount {
  std::string device, root, point;
};

// The kernel writes a space, tab, newline or backslash as three octal digits.
std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 3 < text.size()) {
      plain += static_cast<char>(hex_value(text[i + 1]) * 64 + hex_value(text[i + 2]) * 8 + hex_value(text[i + 3]));
      i += 3;
    } else {
      plain += text[i];
    }
  }
  return plain;
}

std::vector<HostMount> host_mounts() {
  std::vector<HostMount> mounts;
  const auto table = read_file("/proc/self/mountinfo", max_mount_table_bytes);
  for (std::string_view rest = table ? *table : std::string_view(); !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    std::array<std::string_view, 5> fields;
    for (std::string_view& field : fields) field = take_until(line, ' ');
    mounts.push_back({std::string(fields[2]), unescape(fields[3]), unescape(fields[4])});
  }
  return mounts;
}

bool same_file(const std::string& a, const std::string& b) {
  struct stat first{}, second{};
  return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

}  // namespace

bool within(std::string_view path, std::string_view folder) {
  return folder == "/" || (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

std::string parent_of(std::string_view path) {
  return std::string(path.substr(0, std::max<std::size_t>(path.rfind('/'), 1)));
}

std::string_view last_name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string rebase(std::string_view path, std::string_view from, std::string_view to) {
  if (path == from) return std::string(to);
  return concat(to == "/" ? "" : to, path.substr(from == "/" ? 0 : from.size()));
}

bool exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::vector<std::string> entries_of(const std::string& folder) {
  std::vector<std::string> paths;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing && paths.size() < max_entries ? readdir(listing.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") paths.push_back(concat(folder, "/", name));
  }
  std::ranges::sort(paths);
  return paths;
}

Resolved resolve(const std::string& path) {
  Resolved found{"/", {}};
  std::array<char, PATH_MAX> buffer;
  if (!path.starts_with('/') && getcwd(buffer.data(), buffer.size()) != nullptr) found.path = buffer.data();
  std::string pending = path;
  for (std::string_view rest = pending; !rest.empty();) {
    const std::string_view name = take_until(rest, '/');
    if (name == "..") found.path = parent_of(found.path);
    if (name.empty() || name == "." || name == "..") continue;
    std::string next = concat(found.path == "/" ? "" : found.path, "/", name);
    const ssize_t size = readlink(next.c_str(), buffer.data(), buffer.size());
    if (size <= 0 || found.links.size() == max_links) {
      found.path = std::move(next);
      continue;
    }
    found.links.push_back({std::move(next), std::string(buffer.data(), size)});
    if (buffer[0] == '/') found.path = "/";
    pending = concat(found.links.back().target, "/", rest);
    rest = pending;
  }
  return found;
}

std::vector<std::string> aliases_of(const std::string& path) {
  const std::vector<HostMount> mounts = host_mounts();
  const HostMount* holder = nullptr;
  for (const HostMount& mount : mounts) {
    if (within(path, mount.point) && (holder == nullptr || mount.point.size() >= holder->point.size())) holder = &mount;
  }
  std::vector<std::string> aliases = {path};
  if (holder == nullptr) return aliases;
  const std::string on_device = rebase(path, holder->point, holder->root);
  for (const HostMount& mount : mounts) {
    if (&mount == holder || mount.device != holder->device || !within(on_device, mount.root)) continue;
    std::string alias = rebase(on_device, mount.root, mount.point);
    if (alias != path && same_file(alias, path)) aliases.push_back(std::move(alias));
  }
  return aliases;
}

std::string system_program(std::string_view name) {
  for (const char* folder : {"/usr/local/bin/", "/usr/bin/", "/bin/", "/run/current-system/sw/bin/"}) {
    std::string path = concat(folder, name);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

}  // namespace sallyport::sandbox
