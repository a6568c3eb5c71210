#include "proxy/sandbox/identity.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"
#include "proxy/sandbox/paths.hpp"

namespace sallyport::sandbox {
namespace {

constexpr uid_t nobody = 65534;
// Programs that see uid 0 try to chown and to change user, and fail without capabilities.
constexpr uid_t id_in_place_of_root = 1000;

std::string kernel_setting(const std::string& path) {
  const auto text = read_file(path, 64U << 10);
  return text ? text->substr(0, text->find_last_not_of('\n') + 1) : std::string();
}

// How many ids this process's user namespace has.
std::uint64_t mapped_ids() {
  const std::string map = kernel_setting("/proc/self/uid_map");
  std::uint64_t total = 0;
  for (std::string_view rest = map; !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    total += parse_decimal(line.substr(line.rfind(' ') + 1)).value_or(0);
  }
  return total;
}

// Under `unshare -r`, uid 0 is an ordinary user by another name, and the kernel's settings are not theirs.
bool is_root() {
  struct stat settings{};
  return geteuid() == 0 && (mapped_ids() != 1 || stat("/proc/sys/kernel", &settings) != 0 || settings.st_uid == 0);
}

}  // namespace

Result<Identity> choose_identity(const std::string& user) {
  const bool root = is_root();
  if (!user.empty()) {
    if (!root) return Error{"only root can use --user"};
    const auto number = parse_decimal(user);
    if (number && *number >= static_cast<uid_t>(-1)) return Error{concat("there is no user ", user)};
    const passwd* entry = number ? getpwuid(static_cast<uid_t>(*number)) : getpwnam(user.c_str());
    if (entry == nullptr && !number) return Error{concat("there is no user ", printable(user))};
    const uid_t uid = entry != nullptr ? entry->pw_uid : static_cast<uid_t>(*number);
    const gid_t gid = entry != nullptr ? entry->pw_gid : uid;
    if (uid == 0 || gid == 0) return Error{"--user must name a user outside root's group"};
    return Identity{uid, uid, gid, gid, entry != nullptr ? entry->pw_name : "sandbox", true, false};
  }
  if (root) {
    const uid_t spare = mapped_ids() > 0x7fffffff ? first_spare_id + getpid() : nobody;
    return Identity{id_in_place_of_root, spare, id_in_place_of_root, spare, "sandbox", true, true};
  }
  if (geteuid() == 0) return Identity{id_in_place_of_root, 0, id_in_place_of_root, getegid(), "sandbox"};
  const passwd* entry = getpwuid(geteuid());
  return Identity{geteuid(), geteuid(), getegid(), getegid(), entry != nullptr ? entry->pw_name : "sandbox"};
}

std::string home_folder() {
  if (std::string home = variable("HOME"); !home.empty()) return home;
  const passwd* entry = getpwuid(geteuid());
  return entry != nullptr ? entry->pw_dir : "";
}

std::string user_namespace_remedy() {
  if (kernel_setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1") {
    return concat("AppArmor restricts user namespaces here. As root, write 'abi <abi/4.0>, profile sallyport \"",
                  printable(resolve("/proc/self/exe").path),
                  "\" flags=(unconfined) { userns, }' to /etc/apparmor.d/sallyport and run: "
                  "apparmor_parser -r /etc/apparmor.d/sallyport");
  }
  if (kernel_setting("/proc/sys/kernel/unprivileged_userns_clone") == "0") {
    return "As root, run: sysctl kernel.unprivileged_userns_clone=1";
  }
  return "Allow namespaces with `sysctl user.max_user_namespaces=16384 user.max_net_namespaces=16384` as root, or, in "
         "a container, with a seccomp profile that permits them";
}

}  // namespace sallyport::sandbox
