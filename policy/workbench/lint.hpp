// What a reviewer should know of a policy that loads: its likely mistakes, and how data can still leave under it.
#pragma once

#include "policy/workbench/cover.hpp"

namespace sallyport::policy::review {

struct Warning {
  std::string_view code;
  std::string message, remedy;
  std::string rule;   // Empty if it is about the whole policy.
  yaml::Position at;  // Line 0 where no line is to blame.
};

struct WayOut {
  std::string via, how;
};

struct Lint {
  std::vector<Warning> warnings;  // In the order of their lines.
  std::vector<WayOut> ways_out;
};

// Its texts are not yet made printable. `text` is the policy's, for the lines of what is not a rule.
Lint lint(const Document& document, std::string_view text, const std::string& file, const Setting& setting);

}  // namespace sallyport::policy::review
