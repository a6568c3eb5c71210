#include "proxy/base/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "proxy/base/crypto.hpp"
#include "proxy/base/secret.hpp"
#include "proxy/base/text.hpp"

namespace sallyport {
namespace {

Error failed(std::string_view verb, std::string_view name) {
  const int code = errno;
  return system_error(concat("cannot ", verb, " ", printable(name)), code);
}

Status sync_folder_of(const std::string& path) {
  const auto parent = std::filesystem::path(path).parent_path();
  const UniqueFd folder(open(parent.empty() ? "." : parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder || fsync(folder.get()) != 0) return failed("sync the folder of", path);
  return Done{};
}

constexpr std::size_t draft_id_bytes = 6;
constexpr std::string_view draft_ending = ".tmp";

// A writer holds a lock on its draft. One that was killed leaves it unlocked, perhaps with a key in it.
void remove_dead_drafts(const std::filesystem::path& path) {
  const std::string start = path.filename().string() + ".";
  std::error_code error;
  std::filesystem::directory_iterator each(path.has_parent_path() ? path.parent_path() : ".", error);
  for (; !error && each != std::filesystem::directory_iterator(); each.increment(error)) {
    const std::string name = each->path().filename();
    const bool is_draft = name.size() == start.size() + 2 * draft_id_bytes + draft_ending.size() &&
                          name.starts_with(start) && name.ends_with(draft_ending);
    const UniqueFd draft(is_draft ? open(each->path().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1);
    if (draft && flock(draft.get(), LOCK_EX | LOCK_NB) == 0) unlink(each->path().c_str());
  }
}

UniqueFd new_draft(const std::string& path, std::string& name) {
  for (;;) {
    name = concat(path, ".", hex_encode(random_bytes(draft_id_bytes)), draft_ending);
    UniqueFd file(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return file;
    // Another writer may have taken it for dead just before the lock.
    TEMP_FAILURE_RETRY(flock(file.get(), LOCK_EX));
    struct stat status{};
    if (fstat(file.get(), &status) != 0 || status.st_nlink > 0) return file;
  }
}

}  // namespace

void UniqueFd::reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

Error system_error(std::string_view what, int code) {
  return Error{concat(what, ": ", std::generic_category().message(code))};
}

Result<std::string> read_all(int fd, std::size_t limit, std::string_view name) {
  std::string bytes(std::min<std::size_t>(limit + 1, 4096), '\0');
  for (std::size_t size = 0;;) {
    if (size > limit) {
      wipe(bytes);
      return Error{concat(printable(name), " is larger than ", std::to_string(limit), " bytes")};
    }
    if (size == bytes.size()) {
      std::string larger(std::min(limit + 1, size * 4), '\0');
      std::ranges::copy(bytes, larger.begin());
      wipe(bytes);
      bytes = std::move(larger);
    }
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, &bytes[size], bytes.size() - size));
    if (count < 0) return failed("read", name);
    if (count == 0) {
      bytes.resize(size);
      return bytes;
    }
    size += count;
  }
}

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) return failed("read", path);
  return read_all(file.get(), limit, path);
}

Status write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count < 0) return failed("write", name);
    bytes.remove_prefix(count);
  }
  return Done{};
}

Status write_file_atomically(const std::string& path, std::string_view bytes, mode_t mode) {
  remove_dead_drafts(path);
  std::string temporary;
  const UniqueFd file = new_draft(path, temporary);
  if (!file) return failed("write", path);
  Status written = write_all(file.get(), bytes, path);
  if (written &&
      (fchmod(file.get(), mode) != 0 || fsync(file.get()) != 0 || rename(temporary.c_str(), path.c_str()) != 0)) {
    written = failed("write", path);
  }
  if (written) return sync_folder_of(path);
  unlink(temporary.c_str());
  return written;
}

Status make_private_folder(const std::string& path) {
  std::error_code reported_by_mkdir;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), reported_by_mkdir);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return failed("create", path);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return failed("open", path);
  if (!S_ISDIR(status.st_mode)) return Error{concat(printable(path), " is not a folder")};
  if (status.st_uid != geteuid()) return Error{concat(printable(path), " belongs to another user")};
  if ((status.st_mode & S_ISVTX) != 0)
    return Error{concat(printable(path), " is shared by all users; name a folder in it")};
  if ((status.st_mode & 077) != 0 && chmod(path.c_str(), 0700) != 0) return failed("protect", path);
  return Done{};
}

Result<UniqueFd> lock_file(const std::string& path) {
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file || TEMP_FAILURE_RETRY(flock(file.get(), LOCK_EX)) != 0) return failed("lock", path);
  return file;
}

}  // namespace sallyport
