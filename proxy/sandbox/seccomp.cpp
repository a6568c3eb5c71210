#include "proxy/sandbox/seccomp.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cstddef>
#include <memory>

#include "proxy/base/file.hpp"

namespace sallyport::sandbox {
namespace {

// The kernel reads only the low half of an int argument, so only that half is compared.
scmp_arg_cmp is(unsigned argument, std::uint32_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, 0xffffffff, value};
}

scmp_arg_cmp has(unsigned argument, std::uint32_t bits) {
  return {argument, SCMP_CMP_MASKED_EQ, bits, bits};
}

class Filter {
 public:
  Filter() {
    // A call by the conventions of an architecture that is not listed kills the thread.
    if (seccomp_arch_native() == SCMP_ARCH_X86_64) note(seccomp_arch_add(context_.get(), SCMP_ARCH_X86));
    if (seccomp_arch_native() == SCMP_ARCH_AARCH64) note(seccomp_arch_add(context_.get(), SCMP_ARCH_ARM));
  }

  void refuse(int call, int error, std::initializer_list<scmp_arg_cmp> when = {}) {
    note(seccomp_rule_add_array(context_.get(), SCMP_ACT_ERRNO(error), call, static_cast<unsigned>(when.size()),
                                when.begin()));
  }

  // Zero, or the first error.
  int load() {
    if (error_ == 0) note(seccomp_load(context_.get()));
    return error_;
  }

 private:
  void note(int result) {
    if (error_ == 0) error_ = -result;
  }

  std::unique_ptr<void, decltype(&seccomp_release)> context_{seccomp_init(SCMP_ACT_ALLOW), seccomp_release};
  int error_ = 0;
};

void refuse_privileged_files(Filter& filter) {
  for (const std::uint32_t bit : {S_ISUID, S_ISGID}) {
    for (const int call : {SCMP_SYS(chmod), SCMP_SYS(fchmod), SCMP_SYS(creat), SCMP_SYS(mknod)}) {
      filter.refuse(call, EPERM, {has(1, bit)});
    }
    for (const int call : {SCMP_SYS(fchmodat), SCMP_SYS(mknodat)}) filter.refuse(call, EPERM, {has(2, bit)});
    for (const std::uint32_t creating : {O_CREAT, O_TMPFILE & ~O_DIRECTORY}) {
      filter.refuse(SCMP_SYS(open), EPERM, {has(1, creating), has(2, bit)});
      filter.refuse(SCMP_SYS(openat), EPERM, {has(2, creating), has(3, bit)});
    }
  }
  // File capabilities are extended attributes, and a filter cannot read an attribute's name.
  for (const int call : {SCMP_SYS(setxattr), SCMP_SYS(lsetxattr), SCMP_SYS(fsetxattr)}) filter.refuse(call, ENOTSUP);
}

// Newer forms of the calls above, which libseccomp 2.5 cannot all name. Their numbers are the same on every
// architecture, and programs fall back to the older forms.
bool refuse_newer_file_calls() {
  constexpr std::uint32_t openat2 = 437, fchmodat2 = 452, setxattrat = 463;
  sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, openat2, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, fchmodat2, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, setxattrat, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
  };
  const sock_fprog program{std::size(code), code};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

Status load_seccomp_filter(bool owns_host_files) {
  Filter filter;
  // A virtual machine's sockets to its host belong to no network namespace.
  filter.refuse(SCMP_SYS(socket), EAFNOSUPPORT, {is(0, AF_VSOCK)});
  for (const std::uint32_t typing : {TIOCSTI, TIOCLINUX}) filter.refuse(SCMP_SYS(ioctl), EPERM, {is(1, typing)});
  // io_uring opens sockets and files unseen by any filter; the kernel's keyrings hold the user's logins.
  for (const int call : {SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register),
                         SCMP_SYS(keyctl), SCMP_SYS(add_key), SCMP_SYS(request_key)}) {
    filter.refuse(call, ENOSYS);
  }
  if (owns_host_files) refuse_privileged_files(filter);
  int error = filter.load();
  if (error == 0 && owns_host_files && !refuse_newer_file_calls()) error = errno;
  if (error != 0) return system_error("cannot load the seccomp filter; the kernel needs CONFIG_SECCOMP_FILTER", error);
  return Done{};
}

}  // namespace sallyport::sandbox
