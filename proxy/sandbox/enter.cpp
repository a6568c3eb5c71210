#include "proxy/sandbox/enter.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"
#include "proxy/sandbox/paths.hpp"

namespace sallyport::sandbox {
namespace {

std::string map_line(unsigned inside, unsigned outside, unsigned count = 1) {
  if (count == 0) return {};
  return concat(std::to_string(inside), " ", std::to_string(outside), " ", std::to_string(count), "\n");
}

// Other owners keep their ids: the kernel refuses every write to a file whose owner or group has none.
std::string owner_map(unsigned owner, unsigned stand_in) {
  std::string map = map_line(owner, stand_in);
  if (stand_in < first_spare_id || owner >= first_spare_id) return map;
  return concat(map, map_line(0, 0, owner), map_line(owner + 1, owner + 1, first_spare_id - owner - 1));
}

Error no_namespace(const Error& cause) {
  return Error{concat(cause.message, ". ", user_namespace_remedy())};
}

Status write_setting(const std::string& path, std::string_view text) {
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) return system_error(concat("cannot write ", path));
  return write_all(file.get(), text, path);
}

Status write_maps(const std::string& process, const std::string& uids, const std::string& gids) {
  const Status written = write_setting(process + "/uid_map", uids);
  return written ? write_setting(process + "/gid_map", gids) : written;
}

// Root owns it, so no other process that has the sandbox's uid gains a capability in it.
Result<UniqueFd> make_user_namespace(const std::string& uids, const std::string& gids) {
  const pid_t holder = fork();
  if (holder < 0) return system_error("cannot start a process");
  if (holder == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (unshare(CLONE_NEWUSER) == 0) raise(SIGSTOP);
    _exit(errno);
  }
  int status = 0;
  waitpid(holder, &status, WUNTRACED);
  if (!WIFSTOPPED(status)) return no_namespace(system_error("cannot make a user namespace", WEXITSTATUS(status)));
  const std::string process = "/proc/" + std::to_string(holder);
  const Status mapped = write_maps(process, uids, gids);
  UniqueFd space(open((process + "/ns/user").c_str(), O_RDONLY | O_CLOEXEC));
  kill(holder, SIGKILL);
  waitpid(holder, nullptr, 0);
  if (mapped && space) return space;
  return Error{"cannot give the sandbox a uid other than root's here. Run Sallyport as an ordinary user"};
}

Result<UniqueFd> clone_share(const Mount& mount, const Identity& identity) {
  UniqueFd tree(open_tree(AT_FDCWD, mount.share.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE));
  struct stat owner{};
  if (!tree || fstat(tree.get(), &owner) != 0) return system_error(concat("cannot share ", printable(mount.share)));
  if (!mount.by_user || !identity.maps_owners) return tree;
  const auto space =
      make_user_namespace(owner_map(owner.st_uid, identity.host_uid), owner_map(owner.st_gid, identity.host_gid));
  if (!space) return space.error();
  mount_attr mapping{.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = static_cast<std::uint64_t>(space->get())};
  // A file system mounted further down may refuse; it then keeps its owners.
  if (mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &mapping, sizeof mapping) == 0 ||
      mount_setattr(tree.get(), "", AT_EMPTY_PATH, &mapping, sizeof mapping) == 0 ||
      mount.kind == Mount::Kind::read_only) {
    return tree;
  }
  return Error{concat(system_error(concat("cannot make an id-mapped mount of ", printable(mount.share))).message,
                      ". Name a user who may write there with --user, or run Sallyport as that user")};
}

// The new uid may not be able to walk to what is shared, as under /root, so each share moves to /tmp/N,
// in a mount namespace that only bubblewrap sees.
Status stage_shares(const Identity& identity, Layout& layout) {
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return Error{concat(system_error("cannot make a mount namespace").message,
                        ". Give root CAP_SYS_ADMIN, or run Sallyport as an ordinary user")};
  }
  std::map<std::string, std::string> places;
  std::map<std::string, UniqueFd> trees;
  for (Mount& mount : layout.mounts) {
    if (!mount.shows_host()) continue;
    const auto [place, is_new] = places.emplace(mount.share, "/tmp/" + std::to_string(places.size()));
    if (is_new) {
      auto tree = clone_share(mount, identity);
      if (!tree) return tree.error();
      trees.emplace(place->second, std::move(*tree));
    }
    mount.source = rebase(mount.source, mount.share, place->second);
  }
  if (mount("tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") != 0) return system_error("cannot mount /tmp");
  for (const auto& [place, tree] : trees) {
    struct stat status{};
    fstat(tree.get(), &status);
    if ((S_ISDIR(status.st_mode) ? mkdir(place.c_str(), 0755) : mknod(place.c_str(), S_IFREG | 0644, 0)) != 0 ||
        move_mount(tree.get(), "", AT_FDCWD, place.c_str(), MOVE_MOUNT_F_EMPTY_PATH) != 0) {
      return system_error("cannot mount what the sandbox shares");
    }
  }
  return Done{};
}

Status enter_from_root(const Identity& identity, Layout& layout) {
  const auto space =
      make_user_namespace(map_line(identity.uid, identity.host_uid), map_line(identity.gid, identity.host_gid));
  if (!space) return space.error();
  if (Status staged = stage_shares(identity, layout); !staged) return staged;
  if (setgroups(0, nullptr) != 0 || setns(space->get(), CLONE_NEWUSER) != 0 ||
      setresgid(identity.gid, identity.gid, identity.gid) != 0 ||
      setresuid(identity.uid, identity.uid, identity.uid) != 0) {
    return system_error("cannot give up root");
  }
  return Done{};
}

Status enter_from_user(const Identity& identity) {
  if (unshare(CLONE_NEWUSER) != 0) return no_namespace(system_error("cannot make a user namespace"));
  // The files under /proc/self belong to root while the process is not dumpable.
  prctl(PR_SET_DUMPABLE, 1);
  Status mapped = write_setting("/proc/self/setgroups", "deny");
  if (mapped) {
    mapped =
        write_maps("/proc/self", map_line(identity.uid, identity.host_uid), map_line(identity.gid, identity.host_gid));
  }
  prctl(PR_SET_DUMPABLE, 0);
  return mapped ? mapped : no_namespace(mapped.error());
}

}  // namespace

Status enter_namespaces(const Identity& identity, Layout& layout) {
  if (Status entered = identity.leaves_root ? enter_from_root(identity, layout) : enter_from_user(identity); !entered) {
    return entered;
  }
  if (unshare(CLONE_NEWNET) != 0) return no_namespace(system_error("cannot make a network namespace"));
  return Done{};
}

}  // namespace sallyport::sandbox
