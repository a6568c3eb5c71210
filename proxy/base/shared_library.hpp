// Loads a shared library on first use, so that a process that never needs it pays neither its start-up nor its memory.
//
//   struct Zlib : SharedLibrary {
//     Zlib() : SharedLibrary("libz.so.1") {}
//     SALLYPORT_IMPORT(crc32);
//   };
//   if (const Status loaded = library<Zlib>().status(); !loaded) return loaded.error();
//   library<Zlib>().crc32(0, bytes, size);
#pragma once

#include <string>

#include "proxy/base/result.hpp"

// A member with the name and the type of a function that the library's header declares.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SALLYPORT_IMPORT(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))

namespace sallyport {

class SharedLibrary {
 public:
  // An error if the library or any imported function is missing. No function may be called then.
  Status status() const;

 protected:
  // The library is never unloaded.
  explicit SharedLibrary(const char* soname);
  void* find(const char* function);

 private:
  const char* soname_;
  void* handle_;
  std::string failure_;
};

// The one instance, loaded by the first call from any thread. It outlives threads that still run at exit.
template <class Library>
const Library& library() {
  static const Library* const loaded = new Library;
  return *loaded;
}

}  // namespace sallyport
