// Asks a program on the host about its settings.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace sallyport::sandbox {

// What it prints; empty if it cannot start, or takes too long. `words[0]` is its path.
std::string ask_program(std::vector<std::string> words, std::chrono::milliseconds patience);

}  // namespace sallyport::sandbox
