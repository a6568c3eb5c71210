// A first policy for a project, from its files and its clients' settings.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace sallyport::policy {

// Any of its text may be hostile, and any URL may hold a secret.
struct Project {
  std::map<std::string, std::string> files;                 // By name, with the content of those that `starter` reads.
  std::vector<std::string> remotes;                         // Of git.
  std::map<std::string, std::set<std::string>> registries;  // By service: the URLs in the user's own settings.
};

// The service whose packages a file of this name lists or sets up; empty for any other file.
std::string_view service_of_file(std::string_view name);
// The index URLs in a pip.conf or a requirements file.
std::set<std::string> pip_indexes(std::string_view text);
// A policy with comments, in printable ASCII.
std::string starter(const Project& project);

}  // namespace sallyport::policy
