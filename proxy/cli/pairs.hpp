// The K=V words of options such as --param and --label.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "proxy/base/result.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::cli {

// A key given twice is an error: either value could be the one that was meant.
inline Result<std::map<std::string, std::string>> parse_pairs(const std::vector<std::string>& words) {
  std::map<std::string, std::string> pairs;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos) return Error{concat("expected K=V, not '", printable(word), "'")};
    if (!pairs.emplace(word.substr(0, equals), word.substr(equals + 1)).second) {
      return Error{concat("'", printable(word.substr(0, equals)), "' is given twice")};
    }
  }
  return pairs;
}

}  // namespace sallyport::cli
