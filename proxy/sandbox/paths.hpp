// Questions about absolute paths on the host.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sallyport::sandbox {

// Whether `path` is `folder` or lies under it, by their text.
bool within(std::string_view path, std::string_view folder);
std::string parent_of(std::string_view path);
std::string_view last_name_of(std::string_view path);
// `path`, which is within `from`, at the same place under `to`.
std::string rebase(std::string_view path, std::string_view from, std::string_view to);

bool exists(const std::string& path);
bool is_folder(const std::string& path);
// Sorted, and at most a few thousand.
std::vector<std::string> entries_of(const std::string& folder);

struct SymbolicLink {
  std::string path;  // No other link is in it.
  std::string target;
};

struct Resolved {
  std::string path;
  std::vector<SymbolicLink> links;  // Every symbolic link on the way.
};

// Like realpath, but what does not exist is kept as written.
Resolved resolve(const std::string& path);

// `path`, which has no link in it, and every other place where a bind mount shows the same file.
std::vector<std::string> aliases_of(const std::string& path);

// A program from the system's own folders, or nothing. PATH is not asked: a sandbox may be able to write there.
std::string system_program(std::string_view name);

// Empty if it is not set.
std::string variable(const std::string& name);

}  // namespace sallyport::sandbox
