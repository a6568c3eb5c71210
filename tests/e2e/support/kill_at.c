// Preloaded, it kills its process at step KILL_AT of changing files whose path starts with KILL_UNDER.
// Each change has a step before it. A write has another in its middle, and a rename one after it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_int steps;

static int is_last_step(const char* path) {
  const char *under = getenv("KILL_UNDER"), *at = getenv("KILL_AT");
  return under && at && strncmp(path, under, strlen(under)) == 0 && ++steps == atoi(at);
}

static void step(const char* path) {
  if (is_last_step(path)) kill(getpid(), SIGKILL);
}

static int is_cut_short(int fd) {
  char link[64], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (readlink(link, path, sizeof path - 1) < 0) abort();
  step(path);
  return is_last_step(path);
}

ssize_t write(int fd, const void* bytes, size_t size) {
  if (!is_cut_short(fd)) return REAL(write)(fd, bytes, size);
  REAL(write)(fd, bytes, size / 2);
  return kill(getpid(), SIGKILL);
}

// SQLite's.
ssize_t pwrite64(int fd, const void* bytes, size_t size, off64_t at) {
  if (!is_cut_short(fd)) return REAL(pwrite64)(fd, bytes, size, at);
  REAL(pwrite64)(fd, bytes, size / 2, at);
  return kill(getpid(), SIGKILL);
}

int rename(const char* from, const char* to) {
  step(to);
  const int result = REAL(rename)(from, to);
  step(to);
  return result;
}

int unlink(const char* path) {
  step(path);
  return REAL(unlink)(path);
}

int mkdir(const char* path, mode_t mode) {
  step(path);
  return REAL(mkdir)(path, mode);
}

int rmdir(const char* path) {
  step(path);
  return REAL(rmdir)(path);
}
