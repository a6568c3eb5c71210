// The commands and their arguments as plain data, and what is made from it: the man page and shell completion.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace sallyport::cli {

struct Outline {
  struct Argument {
    std::vector<std::string> names;  // "-p" and "--policy", or the one name of a positional argument.
    std::string help;
    bool takes_value = false;
    bool required = false;
    bool repeats = false;
  };

  std::string name, summary, example;
  std::vector<Argument> options, positionals;
  std::vector<Outline> commands;
  bool wraps_a_program = false;
};

// sallyport(1), in roff.
std::string man_page(const Outline& program);

// What the scripts in deploy/completions offer for the last of `words`, which follow the program's name.
// The first line is "files"; or "program N" if word N, counted from 1, starts another program's command line;
// or "words", with a line of NAME, a tab and its help for each choice.
std::string completions(const Outline& program, std::span<const std::string> words);

}  // namespace sallyport::cli
