#include <algorithm>

#include "proxy/base/text.hpp"
#include "proxy/cli/outline.hpp"
#include "proxy/cli/service.hpp"

namespace sallyport::cli {
namespace {

constexpr std::string_view description = R"(.SH DESCRIPTION
Sallyport is a sandbox's only route out: its gateway, its proxy and its DNS resolver.
It matches host, path, method and destination account against a YAML allowlist,
swaps the sandbox's token for the real credential, and records every decision.
.PP
Data goes to standard output, and messages to standard error.
)";

constexpr std::string_view exit_status = R"(.SH EXIT STATUS
.TP
.B 0
Success, or allowed.
.TP
.B 1
A negative answer: denied, a failed test, a widened policy, a broken chain.
.TP
.B 2
Bad usage or a bad file.
.PP
.B run
passes on its command's status, and uses 125 for its own failure.
)";

constexpr std::string_view see_also = R"(.SH SEE ALSO
The manual starts at
.I share/doc/sallyport/README.md
under the prefix that the program is installed in, such as
.IR /usr .
)";

// Hyphens and quotes stay the characters that a shell needs, and no line can start a request.
std::string roff(std::string_view text) {
  std::string out = "\\&";
  for (const char c : text) {
    switch (c) {
      case '\\':
        out += "\\e";
        break;
      case '-':
        out += "\\-";
        break;
      case '\'':
        out += "\\(aq";
        break;
      case '`':
        out += "\\(ga";
        break;
      case '~':
        out += "\\(ti";
        break;
      case '\n':
        out += "\n\\&";
        break;
      default:
        out += c;
    }
  }
  return out;
}

std::string bold(std::string_view text) {
  return concat("\\fB", roff(text), "\\fR");
}

std::string value_name(std::string_view name) {
  name.remove_prefix(name.find_first_not_of('-'));
  return concat("\\fI", roff(upper(name)), "\\fR");
}

std::string item(std::string_view heading, std::string_view text) {
  return concat(".TP\n", heading, "\n", roff(text), "\n");
}

std::string option_item(const Outline::Argument& option) {
  std::string heading;
  for (const std::string& name : option.names) heading += concat(heading.empty() ? "" : ", ", bold(name));
  if (option.takes_value) heading += concat(" ", value_name(option.names.back()));
  return item(concat(heading, option.repeats ? " (repeatable)" : ""), option.help);
}

std::string usage(const Outline& command, const std::string& path) {
  std::string line = bold(path);
  for (const Outline::Argument& option : command.options) {
    if (option.required) line += concat(" ", bold(option.names.back()), " ", value_name(option.names.back()));
  }
  line += command.wraps_a_program ? R"( [\fIOPTION\fR]... \fB\-\-\fR)" : R"( [\fIOPTION\fR]...)";
  for (const Outline::Argument& word : command.positionals) {
    const std::string name = value_name(word.names.front());
    line += concat(" ", word.required ? name : concat("[", name, "]"), word.repeats ? "..." : "");
  }
  return line;
}

std::string sections(const Outline& program, const Outline& command, const std::string& path) {
  std::string text;
  for (const Outline& below : command.commands) text += sections(program, below, concat(path, " ", below.name));
  if (!command.commands.empty()) return text;
  text = concat(".SS ", roff(path), "\n", usage(command, path), "\n.PP\n", roff(command.summary), "\n");
  for (const Outline::Argument& word : command.positionals) text += item(value_name(word.names.front()), word.help);
  for (const Outline::Argument& option : command.options) {
    if (std::ranges::count(program.options, option.names, &Outline::Argument::names) == 0) text += option_item(option);
  }
  return concat(text, ".PP\nExample:\n.RS\n", roff(command.example), "\n.RE\n");
}

}  // namespace

std::string man_page(const Outline& program) {
  std::string page = ".TH SALLYPORT 1 \"\" \"sallyport " SALLYPORT_VERSION "\" \"User Commands\"\n.nh\n.ad l\n";
  page += ".SH NAME\nsallyport \\- default-deny egress proxy and secret-injection gateway for sandboxes\n";
  page += concat(".SH SYNOPSIS\n.B sallyport\n\\fICOMMAND\\fR [\\fIOPTION\\fR]...\n", description);
  page += ".SH OPTIONS\nEvery command takes these, apart from \\fB\\-\\-version\\fR.\n";
  for (const Outline::Argument& option : program.options) page += option_item(option);
  page += concat(".SH COMMANDS\n", sections(program, program, program.name), exit_status, ".SH FILES\n");
  page += item(bold(service_config_file),
               "The configuration of sallyport.service. Once that has been started, it is also root's default for "
               "every command but run.");
  page += item(bold(service_state_dir), "The service's CA, vault, sessions and journal.");
  page += item(bold("~/.local/state/sallyport"), "A user's own, unless XDG_STATE_HOME is set.");
  return concat(page, see_also);
}

}  // namespace sallyport::cli
