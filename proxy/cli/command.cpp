#include "proxy/cli/command.hpp"

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "proxy/base/text.hpp"
#include "proxy/cli/outline.hpp"
#include "proxy/cli/service.hpp"

namespace sallyport::cli {

struct Invocation {
  Common common;
  std::vector<std::pair<CLI::App*, Command::Action>> actions;
  CLI::App* wrapper = nullptr;
};

namespace {

constexpr std::string_view example_heading = "Example:\n  ";

std::multimap<int, void (*)(Command&)>& registry() {
  static std::multimap<int, void (*)(Command&)> declared;
  return declared;
}

void add_common_options(CLI::App& app, Common& common) {
  app.add_option("-c,--config", common.config_file, "The gateway's configuration (or SALLYPORT_CONFIG)");
  app.add_option("--state-dir", common.state_dir, "Where the CA, vault and journal are (or SALLYPORT_STATE_DIR)");
}

CLI::App& add_subcommand(CLI::App& parent, const std::string& name, const std::string& summary,
                         const std::string& example, Common& common) {
  CLI::App& app = *parent.add_subcommand(name, summary);
  app.footer(concat(example_heading, example));
  app.require_subcommand(0, 1);
  add_common_options(app, common);
  return app;
}

CLI::Option* add_list(CLI::App& app, const std::string& names, std::vector<std::string>& values,
                      const std::string& help) {
  // CLI11 reads "[a,b]" as a list when it converts, so the words are taken as they come.
  CLI::Option* option = app.add_option(
      names,
      [&values](const CLI::results_t& words) {
        values = words;
        return true;
      },
      help);
  option->type_name("TEXT")->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  constexpr int all = CLI::detail::expected_max_vector_size;
  return names.starts_with('-') ? option->expected(1) : option->expected(all, all);
}

std::string choices_after(const CLI::App& app) {
  if (const auto given = app.get_subcommands(); !given.empty()) return choices_after(*given.front());
  std::string names;
  for (const CLI::App* choice : app.get_subcommands({}))
    names += concat(names.empty() ? "; the commands are " : ", ", choice->get_name());
  return names;
}

Outline outline_of(const CLI::App& app, const Invocation& invocation) {
  Outline outline{app.get_name(), app.get_description(), app.get_footer().substr(example_heading.size())};
  outline.wraps_a_program = &app == invocation.wrapper;
  for (const CLI::Option* option : app.get_options()) {
    Outline::Argument argument{.help = option->get_description(),
                               .takes_value = option->get_items_expected_max() > 0,
                               .required = option->get_required(),
                               .repeats = option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll};
    for (const std::string& name : option->get_snames()) argument.names.push_back(concat("-", name));
    for (const std::string& name : option->get_lnames()) argument.names.push_back(concat("--", name));
    if (option->get_positional()) argument.names = {option->get_name(true)};
    (option->get_positional() ? outline.positionals : outline.options).push_back(std::move(argument));
  }
  for (const CLI::App* below : app.get_subcommands({})) outline.commands.push_back(outline_of(*below, invocation));
  return outline;
}

// Such as "secret set".
std::string path_of(const CLI::App& command) {
  const CLI::App& parent = *command.get_parent();
  return parent.get_parent() == nullptr ? command.get_name() : concat(path_of(parent), " ", command.get_name());
}

void default_from_environment(std::string& value, const char* variable) {
  const char* set = std::getenv(variable);
  if (value.empty() && set != nullptr) value = set;
}

}  // namespace

Command Command::group(const std::string& name, const std::string& summary, const std::string& example) {
  return {add_subcommand(*app_, name, summary, example, invocation_->common), *invocation_};
}

Command Command::command(const std::string& name, const std::string& summary, const std::string& example,
                         Action action) {
  CLI::App& app = add_subcommand(*app_, name, summary, example, invocation_->common);
  invocation_->actions.emplace_back(&app, std::move(action));
  return {app, *invocation_};
}

Command& Command::option(const std::string& names, std::string& value, const std::string& help) {
  app_->add_option(names, value, help);
  return *this;
}

Command& Command::required(const std::string& names, std::string& value, const std::string& help) {
  app_->add_option(names, value, help)->required();
  return *this;
}

Command& Command::option(const std::string& names, std::vector<std::string>& values, const std::string& help) {
  add_list(*app_, names, values, help);
  return *this;
}

Command& Command::required(const std::string& names, std::vector<std::string>& values, const std::string& help) {
  add_list(*app_, names, values, help)->required();
  return *this;
}

Command& Command::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
  return *this;
}

Command& Command::wraps_a_program() {
  app_->positionals_at_end();
  invocation_->wrapper = app_;
  return *this;
}

Registration::Registration(int position, void (*declare)(Command& root)) noexcept {
  registry().emplace(position, declare);
}

int dispatch(int argc, char** argv) {
  CLI::App app("A default-deny egress proxy and secret-injection gateway for sandboxes.", "sallyport");
  app.set_version_flag("--version", "sallyport " SALLYPORT_VERSION);
  app.footer(concat(example_heading, "sallyport run --allow example.com -- curl https://example.com/"));
  app.require_subcommand(0, 1);
  Invocation invocation;
  add_common_options(app, invocation.common);
  Command root(app, invocation);
  for (const auto& [position, declare] : registry()) declare(root);
  // These two serve the installation and the shells' scripts, so the help leaves them out.
  if (const std::string_view first = argc > 1 ? argv[1] : ""; first == "__man" || first == "__complete") {
    const Outline program = outline_of(app, invocation);
    const std::vector<std::string> words(argv + 2, argv + argc);
    std::cout << (first == "__man" ? man_page(program) : completions(program, words));
    return exit_ok;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    // CLI11 lists the words that it did not expect backwards, and without the choices.
    const std::vector<std::string> extras = app.remaining(true);
    // A mistyped flag also leaves a required one missing, which it would report first.
    const bool mistyped = dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr ||
                          dynamic_cast<const CLI::RequiredError*>(&error) != nullptr;
    if (mistyped && !extras.empty() && extras.front() != "--") {
      fail({concat("'", printable(extras.front()), "' is not expected here", choices_after(app), "; see --help")});
    } else if (app.exit(error) == 0) {
      return exit_ok;
    }
    return invocation.wrapper != nullptr && invocation.wrapper->parsed() ? exit_run_failed : exit_usage;
  }
  default_from_environment(invocation.common.config_file, "SALLYPORT_CONFIG");
  default_from_environment(invocation.common.state_dir, "SALLYPORT_STATE_DIR");
  for (const auto& [command, action] : invocation.actions) {
    if (!command->parsed()) continue;
    const Status joined = join_service(path_of(*command), invocation.common);
    return joined ? action(invocation.common) : fail(joined.error());
  }
  std::cerr << app.help();
  return exit_usage;
}

int fail(const Error& error, int status) {
  std::cerr << "sallyport: " << error.message << '\n';
  return status;
}

}  // namespace sallyport::cli
