// The path patterns that cover recorded paths, and little else.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "policy/workbench/recorded.hpp"

namespace sallyport::policy {

class LearnedPaths {
 public:
  // False if no pattern says just this path.
  bool add(const Recorded& request);
  // An identifier becomes `*` where paths that differ only in identifiers have several values for it.
  std::set<std::string> patterns() const;

 private:
  using Path = std::vector<std::string>;

  std::set<std::string> exact_;
  std::map<Path, Path> by_shape_;  // From the path with every identifier as `*`, to its pattern so far.
};

}  // namespace sallyport::policy
