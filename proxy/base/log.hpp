// The operator's log, on standard error. Messages are escaped, so text from a peer stays text.
#pragma once

#include <string_view>

namespace sallyport::log {

void info(std::string_view message);
void warn(std::string_view message);
void error(std::string_view message);
// For commands that share a terminal with the user's program: warnings and errors only, with no timestamp.
void use_terse_style();

}  // namespace sallyport::log
