// Linked into the program of a ThreadSanitizer build. After `fork` the sanitizer starts a thread of its own in the
// child, and the kernel lets only a process with one thread enter a user namespace. `_Fork` runs no such handler.
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the linker's --wrap gives this name.
extern "C" pid_t __wrap_fork() {
  return _Fork();
}
