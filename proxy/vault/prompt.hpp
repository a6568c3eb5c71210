// Asking for a secret on a terminal.
#pragma once

#include "proxy/base/result.hpp"
#include "proxy/base/secret.hpp"

namespace sallyport::vault {

// Asks on standard error and reads one line from standard input, a terminal, with no echo.
Result<Secret> prompt_for_secret(std::string_view question);

}  // namespace sallyport::vault
