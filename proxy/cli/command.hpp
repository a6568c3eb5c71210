// How a command declares its arguments. CLI11 stays behind this header: it costs ten seconds a file to compile.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "proxy/base/result.hpp"

namespace CLI {
class App;
}

namespace sallyport::cli {

constexpr int exit_ok = 0;
constexpr int exit_negative = 1;
constexpr int exit_usage = 2;
constexpr int exit_run_failed = 125;

// What every command takes. Empty where neither the flag nor its variable is set.
struct Common {
  std::string config_file;
  std::string state_dir;
};

struct Invocation;

class Command {
 public:
  using Action = std::function<int(const Common&)>;

  Command(CLI::App& app, Invocation& invocation) : app_(&app), invocation_(&invocation) {}

  // A command that only holds others, such as `session`.
  Command group(const std::string& name, const std::string& summary, const std::string& example);
  // The bound variables must outlive the parse: keep them in a shared_ptr that `action` captures.
  Command command(const std::string& name, const std::string& summary, const std::string& example, Action action);

  // `names` is "-p,--policy" for an option and a bare word for a positional argument.
  Command& option(const std::string& names, std::string& value, const std::string& help);
  Command& required(const std::string& names, std::string& value, const std::string& help);
  // An option takes one value each time that it is given; a positional argument takes all that remain.
  Command& option(const std::string& names, std::vector<std::string>& values, const std::string& help);
  Command& required(const std::string& names, std::vector<std::string>& values, const std::string& help);
  Command& flag(const std::string& names, bool& value, const std::string& help);
  // The words from the first positional argument on are all positional, and bad usage exits with 125.
  Command& wraps_a_program();

 private:
  CLI::App* app_;
  Invocation* invocation_;
};

// Each command's file holds one of these at namespace scope. `position` orders the help.
struct Registration {
  Registration(int position, void (*declare)(Command& root)) noexcept;
};

int dispatch(int argc, char** argv);

// Prints "sallyport: MESSAGE" on standard error and returns `status`.
int fail(const Error& error, int status = exit_usage);

}  // namespace sallyport::cli
