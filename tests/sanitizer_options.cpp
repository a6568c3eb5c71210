// Linked into the program of a sanitized build. A report ends the process, with a status that no command uses.
// A file named sanitizer.options beside the program adds to these: the tests change the user and clear the environment.

namespace {

constexpr const char* options =
    "halt_on_error=1 exitcode=99 handle_abort=1 print_stacktrace=1 include_if_exists=%d/sanitizer.options";

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the sanitizers look for these names.
extern "C" const char* __asan_default_options() {
  return options;
}

extern "C" const char* __ubsan_default_options() {
  return options;
}

extern "C" const char* __tsan_default_options() {
  return options;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
