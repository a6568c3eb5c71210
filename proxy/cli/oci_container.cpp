#include "proxy/cli/oci_container.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <filesystem>

#include "proxy/base/text.hpp"

namespace sallyport::cli {
namespace {

namespace json = boost::json;

constexpr std::size_t largest_document = std::size_t{8} << 20;

// Null if it is absent.
const json::value& at(const json::value& document, std::string_view pointer) {
  static const json::value none;
  json::error_code absent;
  const json::value* found = document.find_pointer(pointer, absent);
  return found != nullptr ? *found : none;
}

std::string text_at(const json::value& document, std::string_view pointer) {
  const json::string* text = at(document, pointer).if_string();
  return text != nullptr ? std::string(*text) : "";
}

const json::array& list_at(const json::value& document, std::string_view pointer) {
  static const json::array none;
  const json::array* list = at(document, pointer).if_array();
  return list != nullptr ? *list : none;
}

Result<json::value> parse(const Result<std::string>& text, std::string_view name) {
  if (!text) return text.error();
  json::error_code broken;
  json::value document = json::parse(*text, broken);
  if (broken || !document.is_object()) return Error{concat(name, " is not a JSON object")};
  return document;
}

// An image's links must not lead out of `root`.
UniqueFd open_within(const UniqueFd& root, const std::string& path) {
  open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  long fd = -1;
  // The kernel gives up on a `..` if anything is mounted or renamed meanwhile.
  for (int tries = 32; tries > 0; --tries) {
    fd = syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how);
    if (fd >= 0 || errno != EAGAIN) break;
  }
  return UniqueFd(static_cast<int>(fd));
}

}  // namespace

Result<OciState> OciState::read(int fd) {
  constexpr std::string_view name = "the container's state on standard input";
  const auto document = parse(read_all(fd, largest_document, name), name);
  if (!document) return document.error();
  OciState state{text_at(*document, "/id"), text_at(*document, "/bundle"), text_at(*document, "/status") == "stopped"};
  if (const auto* pid = at(*document, "/pid").if_int64()) state.pid = *pid;
  if (state.id.empty() || state.bundle.empty() || (!state.stopped && state.pid <= 0)) {
    return Error{concat(name, " lacks its id, bundle or pid")};
  }
  if (const json::object* annotations = at(*document, "/annotations").if_object()) {
    for (const auto& each : *annotations) state.annotations[each.key()] = text_at(each.value(), "");
  }
  return state;
}

Result<OciConfig> OciConfig::read(const OciState& state) {
  const std::filesystem::path bundle = state.bundle;
  const auto document = parse(read_file(bundle / "config.json", largest_document), "the bundle's config.json");
  if (!document) return document.error();
  OciConfig config{bundle / text_at(*document, "/root/path")};
  for (const json::value& each : list_at(*document, "/linux/namespaces")) {
    if (text_at(each, "/type") != "network") continue;
    config.netns = text_at(each, "/path");
    if (config.netns.empty()) config.netns = concat("/proc/", std::to_string(state.pid), "/ns/net");
  }
  if (config.netns.empty()) return Error{"the container has no network namespace of its own: --network none"};
  for (const char* set : {"bounding", "effective", "permitted", "inheritable", "ambient"}) {
    for (const json::value& held : list_at(*document, concat("/process/capabilities/", set))) {
      // NET_RAW opens AF_XDP sockets, whose packets pass no netfilter hook.
      for (const char* name : {"NET_ADMIN", "NET_RAW", "SYS_ADMIN"}) {
        if (lower(text_at(held, "")).ends_with(lower(name))) config.bypassing_capability = name;
      }
    }
  }
  for (const json::value& each : list_at(*document, "/mounts")) {
    config.mount_types[text_at(each, "/destination")] = text_at(each, "/type");
  }
  return config;
}

Result<UniqueFd> open_container_tmpfs(const OciState& state, const OciConfig& config, const std::string& folder) {
  const auto type = config.mount_types.find(folder);
  if (type == config.mount_types.end() || type->second != "tmpfs") {
    return Error{concat("the container needs a tmpfs at ", folder, " for its tokens and the CA: --tmpfs ", folder)};
  }
  const std::string its_view = concat("/proc/", std::to_string(state.pid), "/root");
  UniqueFd found(open(its_view.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (found) found = open_within(found, config.root);
  if (found) found = open_within(found, folder);
  struct statfs system{};
  struct stat own{}, parent{};
  if (!found || fstatfs(found.get(), &system) != 0 || fstat(found.get(), &own) != 0 ||
      fstatat(found.get(), "..", &parent, 0) != 0) {
    const int code = errno;
    return system_error(concat("cannot open the container's ", folder, " (is this the createRuntime stage?)"), code);
  }
  if (system.f_type != TMPFS_MAGIC || own.st_dev == parent.st_dev) {
    return Error{concat("the runtime has not mounted the container's tmpfs at ", folder)};
  }
  return found;
}

}  // namespace sallyport::cli
