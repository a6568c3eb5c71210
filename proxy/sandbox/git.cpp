#include "proxy/sandbox/git.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"
#include "proxy/sandbox/ask.hpp"
#include "proxy/sandbox/paths.hpp"

namespace sallyport::sandbox {
namespace {

constexpr std::chrono::seconds git_patience{2};
constexpr int max_module_depth = 8;

std::string config_text(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    out += c == '\n' ? "\\n" : std::string(1, c);
  }
  return out + '"';
}

// KEY, a newline, VALUE and a zero byte for each setting. Git alone knows which of its includes apply.
std::string ask_git_for_identity() {
  return ask_program({system_program("git"), "config", "-z", "--get-regexp", "^user\\.(name|email)$"}, git_patience);
}

// It goes by the one file that an earlier run cannot have taken away to shed the protection.
bool is_git_folder(const std::string& folder) {
  return exists(folder + "/config") && !is_folder(folder + "/config");
}

void add_git_folder(const std::string& folder, int depth, std::vector<std::string>& paths) {
  if (depth > max_module_depth) return;
  if (!is_git_folder(folder)) {
    // A submodule's name may have slashes in it.
    for (const std::string& entry : entries_of(folder)) add_git_folder(entry, depth + 1, paths);
    return;
  }
  const std::string hooks = folder + "/hooks";
  struct stat owner{};
  if (stat(folder.c_str(), &owner) == 0 && mkdir(hooks.c_str(), 0755) == 0 &&
      lchown(hooks.c_str(), owner.st_uid, owner.st_gid) != 0 && geteuid() == 0) {
    rmdir(hooks.c_str());
  }
  // `commondir` sends git to another folder for both hooks and configuration.
  for (const char* name : {"/hooks", "/config", "/config.worktree", "/commondir"}) paths.push_back(folder + name);
  for (const std::string& tree : entries_of(folder + "/worktrees")) {
    for (const char* name : {"/config.worktree", "/commondir"}) paths.push_back(tree + name);
  }
  for (const std::string& module : entries_of(folder + "/modules")) add_git_folder(module, depth + 1, paths);
}

}  // namespace

void read_git_identity(GitSettings& settings) {
  const std::string answer = ask_git_for_identity();
  for (std::string_view rest = answer; !rest.empty();) {
    std::string_view value = take_until(rest, '\0');
    const std::string_view key = take_until(value, '\n');
    (key == "user.name" ? settings.name : settings.email) = value;
  }
}

std::string git_configuration(const GitSettings& settings) {
  // The empty helper drops the machine's own, which would look for a keyring that is not there.
  std::string text = "[include]\n\tpath = /etc/gitconfig\n[credential]\n\thelper =\n[user]\n";
  if (!settings.name.empty()) text += concat("\tname = ", config_text(settings.name), "\n");
  if (!settings.email.empty()) text += concat("\temail = ", config_text(settings.email), "\n");
  for (const GitLogin& login : settings.logins) {
    const std::string helper =
        concat(R"(!f() { test "$1" != get || printf 'username=x-access-token\npassword=%s\n' "$(printenv )",
               shell_quote(login.variable), ")\"; }; f");
    text += concat("[credential ", config_text(login.url), "]\n\thelper = ", config_text(helper), "\n");
  }
  for (const std::string& forge : settings.forges) {
    text += concat("[url \"https://", forge, "/\"]\n\tinsteadOf = git@", forge, ":\n\tinsteadOf = ssh://git@", forge,
                   "/\n\tinsteadOf = ssh://git@", forge, ":22/\n");
  }
  return text;
}

std::vector<std::string> git_control_paths(const std::string& folder) {
  std::vector<std::string> paths;
  const std::string dot_git = folder + "/.git";
  const bool is_bare = exists(folder + "/HEAD") && is_folder(folder + "/objects");
  if ((is_bare || folder.ends_with(".git")) && is_git_folder(folder)) add_git_folder(folder, 0, paths);
  if (is_git_folder(dot_git)) {
    add_git_folder(dot_git, 0, paths);
  } else if (exists(dot_git) && !is_folder(dot_git)) {
    paths.push_back(dot_git);
  }
  return paths;
}

}  // namespace sallyport::sandbox
