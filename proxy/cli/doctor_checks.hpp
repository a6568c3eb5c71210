// The checks of `doctor`. Each does what `run` or `serve` would do, so that it fails where they would.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proxy/cli/command.hpp"

namespace sallyport::cli {

struct Finding {
  enum class Level : std::uint8_t { ok, warning, fault };

  std::string check;
  Level level = Level::ok;
  std::string message, remedy;
};

// `policies` are checked beside those of the configuration. Call it before any thread starts.
std::vector<Finding> examine(const Common& common, const std::vector<std::string>& policies);

}  // namespace sallyport::cli
