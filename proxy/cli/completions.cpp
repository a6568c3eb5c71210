#include <algorithm>

#include "proxy/base/text.hpp"
#include "proxy/cli/outline.hpp"

namespace sallyport::cli {
namespace {

bool takes_next_word(const Outline& command, const std::string& word) {
  return std::ranges::any_of(command.options, [&](const Outline::Argument& option) {
    return option.takes_value && std::ranges::count(option.names, word) > 0;
  });
}

std::string choices(const Outline& command, const std::string& start) {
  std::string lines = "words\n";
  const auto offer = [&](const std::string& name, const std::string& help) {
    if (name.starts_with(start)) lines += concat(name, "\t", printable(help), "\n");
  };
  for (const Outline& below : command.commands) offer(below.name, below.summary);
  if (!start.starts_with('-') && !command.commands.empty()) return lines;
  for (const Outline::Argument& option : command.options) {
    for (const std::string& name : option.names) offer(name, option.help);
  }
  return lines;
}

}  // namespace

std::string completions(const Outline& program, std::span<const std::string> words) {
  if (words.empty()) return choices(program, "");
  const Outline* command = &program;
  bool options_ended = false;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const bool is_last = i + 1 == words.size();
    if (!options_ended && word.starts_with('-')) {
      if (is_last) return word.find('=') == std::string::npos ? choices(*command, word) : "files\n";
      options_ended = word == "--";
      if (takes_next_word(*command, word)) ++i;
    } else if (command->wraps_a_program) {
      return concat("program ", std::to_string(i + 1), "\n");
    } else if (is_last) {
      return command->positionals.empty() ? choices(*command, word) : "files\n";
    } else if (const auto below = std::ranges::find(command->commands, word, &Outline::name);
               below != command->commands.end()) {
      command = &*below;
    }
  }
  return "files\n";
}

}  // namespace sallyport::cli
