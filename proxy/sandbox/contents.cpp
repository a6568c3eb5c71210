#include "proxy/sandbox/contents.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "certs/java_store.hpp"
#include "certs/nss_store.hpp"
#include "certs/trust.hpp"
#include "proxy/base/log.hpp"
#include "proxy/base/text.hpp"
#include "proxy/sandbox/paths.hpp"

namespace sallyport::sandbox {
namespace {

constexpr std::string_view inherited_names[] = {"PATH",
                                                "SHELL",
                                                "TERM",
                                                "COLORTERM",
                                                "NO_COLOR",
                                                "LANG",
                                                "LANGUAGE",
                                                "TZ",
                                                "EDITOR",
                                                "VISUAL",
                                                "PAGER",
                                                "CI",
                                                "JAVA_HOME",
                                                "GOROOT",
                                                "RUSTUP_HOME",
                                                "VIRTUAL_ENV",
                                                "CONDA_PREFIX",
                                                "PYENV_ROOT",
                                                "PYENV_VERSION",
                                                "GIT_AUTHOR_NAME",
                                                "GIT_AUTHOR_EMAIL",
                                                "GIT_COMMITTER_NAME",
                                                "GIT_COMMITTER_EMAIL"};

std::string own_file(std::string_view name) {
  return concat(own_folder, "/", name);
}

// Such files are often links, as /etc/resolv.conf is into /run.
void replace(Files& files, const std::string& path, const std::string& content) {
  const Resolved resolved = resolve(path);
  if (exists(resolved.path) || !resolved.links.empty()) files[resolved.path] = content;
}

void add_names(Files& files) {
  // Any address will do, since all of port 53 is redirected. With no search list, a name is asked for once.
  replace(files, "/etc/resolv.conf", "nameserver 127.0.0.1\nsearch .\n");
  // The host's entries would send an allowed name past the gateway's resolver.
  utsname machine{};
  uname(&machine);
  replace(files, "/etc/hosts",
          concat("127.0.0.1 localhost\n::1 localhost ip6-localhost ", machine.nodename, "\n127.0.1.1 ",
                 machine.nodename, "\n"));
}

// The user may be known only to a directory service, whose socket is not here. All other owners show as nobody.
void add_user(const Identity& identity, const std::string& home, Contents& contents) {
  const std::string gid = std::to_string(identity.gid);
  replace(contents.files, "/etc/passwd",
          concat(identity.name, ":x:", std::to_string(identity.uid), ":", gid, "::", home,
                 ":/bin/sh\nroot:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n"));
  replace(contents.files, "/etc/group", concat(identity.name, ":x:", gid, ":\nroot:x:0:\nnogroup:x:65534:\n"));
  contents.environment.insert({{"HOME", home}, {"USER", identity.name}, {"LOGNAME", identity.name}});
}

// The store of the Java that the sandbox finds first, or nothing.
std::string default_java_store() {
  const std::string java_home = variable("JAVA_HOME");
  const std::string folders = concat(java_home.empty() ? "" : java_home + "/bin:", variable("PATH"));
  for (std::string_view rest = folders; !rest.empty();) {
    const std::string java = concat(take_until(rest, ':'), "/java");
    if (exists(java)) return resolve(parent_of(parent_of(resolve(java).path)) + "/lib/security/cacerts").path;
  }
  return {};
}

Status add_java_trust(const std::string& bundle, Contents& contents) {
  const auto store = certs::java_store(bundle);
  if (!store) return store.error();
  for (const char* path : {"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}) {
    replace(contents.files, path, *store);
  }
  // Java announces this variable at every start, so it is set only where the system's store does not serve.
  if (!contents.files.contains(default_java_store())) {
    contents.files[own_file("cacerts")] = *store;
    contents.environment["JAVA_TOOL_OPTIONS"] = "-Djavax.net.ssl.trustStore=" + own_file("cacerts");
  }
  return Done{};
}

void add_browser_trust(const Layout& layout, const std::string& ca_pem, const std::string& state_dir, Files& files) {
  const auto database = certs::nss_store(ca_pem, state_dir + "/cache");
  if (!database) return log::warn(concat("Chromium will not trust the gateway: ", database.error().message));
  for (const auto& [name, content] : *database) files[concat(layout.home, "/.pki/nssdb/", name)] = content;
}

}  // namespace

Environment inherited_environment() {
  Environment environment = {{"PATH", "/usr/local/bin:/usr/bin:/bin"}};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view value = *entry;
    const std::string_view name = take_until(value, '=');
    constexpr std::string_view locale[] = {"LC_ALL",      "LC_CTYPE",   "LC_COLLATE", "LC_MESSAGES",
                                           "LC_MONETARY", "LC_NUMERIC", "LC_TIME"};
    if (std::ranges::count(inherited_names, name) + std::ranges::count(locale, name) > 0) {
      environment[std::string(name)] = value;
    }
  }
  return environment;
}

Result<Contents> make_contents(const Layout& layout, const Identity& identity, const GitSettings& git,
                               const std::string& ca_pem, const std::string& state_dir) {
  const auto bundle = certs::client_bundle(ca_pem);
  if (!bundle) return bundle.error();
  Contents contents{{{own_file("ca.pem"), ca_pem}, {own_file("bundle.pem"), *bundle}},
                    certs::trust_variables(own_file("bundle.pem"), own_file("ca.pem"))};
  // For apt, wget and whatever else reads no variable.
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    replace(contents.files, path, *bundle);
  }
  if (const Status added = add_java_trust(*bundle, contents); !added) return added.error();
  add_browser_trust(layout, ca_pem, state_dir, contents.files);
  add_names(contents.files);
  add_user(identity, layout.home, contents);
  contents.files[own_file("gitconfig")] = git_configuration(git);
  contents.environment["GIT_CONFIG_SYSTEM"] = own_file("gitconfig");
  contents.environment["PWD"] = layout.start_directory;
  return contents;
}

}  // namespace sallyport::sandbox
