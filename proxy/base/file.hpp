// Descriptors, bounded reads, atomic writes and locks.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include "proxy/base/result.hpp"

namespace sallyport {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~UniqueFd() { reset(); }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// "WHAT: the system's words for `code`".
Error system_error(std::string_view what, int code = errno);

// More than `limit` bytes is an error. The result is never reallocated, so wiping it wipes the only copy.
Result<std::string> read_all(int fd, std::size_t limit, std::string_view name);
Result<std::string> read_file(const std::string& path, std::size_t limit);
Status write_all(int fd, std::string_view bytes, std::string_view name);
// After a crash the file has its old content or the new, whole. The next write removes what the crash left.
Status write_file_atomically(const std::string& path, std::string_view bytes, mode_t mode);
// Makes the folder, mode 0700, and its parents. One that another user owns is an error; one that
// others can enter is closed to them.
Status make_private_folder(const std::string& path);
// Waits for an exclusive lock on `path`, which it creates. Closing the descriptor releases the lock.
Result<UniqueFd> lock_file(const std::string& path);

}  // namespace sallyport
