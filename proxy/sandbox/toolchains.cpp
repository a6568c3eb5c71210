#include "proxy/sandbox/toolchains.hpp"

#include <algorithm>
#include <set>

#include "proxy/base/text.hpp"
#include "proxy/sandbox/paths.hpp"

namespace sallyport::sandbox {
namespace {

bool of_the_system(const std::string& path) {
  return within(path, "/usr") || within(path, "/bin") || within(path, "/sbin") || within(path, "/nix/store");
}

class Finder {
 public:
  Finder(std::string home, std::function<bool(const std::string&)> can_change)
      : home_(std::move(home)), can_change_(std::move(can_change)) {}

  void add_search_folder(const std::string& folder) {
    const Resolved resolved = resolve(folder);
    const std::string& real = resolved.path;
    if (!is_folder(real) || within(home_, real) || !is_settled(resolved)) return;
    found_.insert(folder);
    if (of_the_system(real) || !searched_.insert(real).second) return;
    add_installation(real);
    for (const std::string& entry : entries_of(real)) add_link_target(entry, real);
    if (exists(real + "/rustup")) {
      const std::string rustup = variable("RUSTUP_HOME");
      add_parts(rustup.starts_with('/') ? rustup : home_ + "/.rustup", {"toolchains", "settings.toml"});
    }
  }

  std::vector<std::string> paths() const { return {found_.begin(), found_.end()}; }

 private:
  bool is_settled(const Resolved& resolved) const {
    return !can_change_(resolved.path) && std::ranges::none_of(resolved.links, can_change_, &SymbolicLink::path);
  }

  void add_parts(const std::string& prefix, std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (std::string part = concat(prefix, "/", name); exists(part) && is_settled(resolve(part)))
        found_.insert(std::move(part));
    }
  }

  void add_installation(const std::string& programs) {
    const std::string_view name = last_name_of(programs);
    const std::string prefix = parent_of(programs);
    if (name != "bin" && name != "sbin" && name != "shims" && name != "condabin") return;
    if (within(home_, prefix) || !installations_.insert(prefix).second) return;
    // ~/.local/share is where programs keep their data, keyrings included.
    if (prefix == home_ + "/.local") return add_parts(prefix, {"lib", "share/uv/python"});
    add_parts(prefix, {"bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"});
    if (exists(prefix + "/shims")) add_parts(prefix, {"versions", "version", "installs", "plugins", "pyenv.d"});
    if (exists(prefix + "/pkg/tool")) add_parts(prefix, {"pkg", "src", "go.env", "VERSION"});
    if (exists(prefix + "/bin/java") || exists(prefix + "/bin/mvn")) add_parts(prefix, {"conf", "boot", "release"});
  }

  void add_link_target(const std::string& entry, const std::string& folder) {
    const Resolved target = resolve(entry);
    if (within(target.path, folder) || !exists(target.path) || is_folder(target.path) || !is_settled(target)) return;
    found_.insert(entry);
    if (!of_the_system(target.path)) add_installation(parent_of(target.path));
  }

  std::string home_;
  std::function<bool(const std::string&)> can_change_;
  std::set<std::string> found_, searched_, installations_;
};

}  // namespace

std::vector<std::string> toolchain_paths(const std::string& search_path, const std::string& home,
                                         const std::function<bool(const std::string&)>& can_change) {
  Finder finder(home, can_change);
  for (std::string_view rest = search_path; !rest.empty();) {
    const std::string folder(take_until(rest, ':'));
    if (folder.starts_with('/')) finder.add_search_folder(folder);
  }
  return finder.paths();
}

}  // namespace sallyport::sandbox
