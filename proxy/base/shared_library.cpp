#include "proxy/base/shared_library.hpp"

#include <dlfcn.h>

#include "proxy/base/text.hpp"

namespace sallyport {

SharedLibrary::SharedLibrary(const char* soname) : soname_(soname), handle_(dlopen(soname, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) failure_ = concat("cannot load ", soname_, " (", printable(dlerror()), "); install it");
}

void* SharedLibrary::find(const char* function) {
  if (!failure_.empty()) return nullptr;
  void* found = dlsym(handle_, function);
  if (found == nullptr) failure_ = concat(soname_, " has no function ", function, "; install a newer version");
  return found;
}

Status SharedLibrary::status() const {
  if (!failure_.empty()) return Error{failure_};
  return Done{};
}

}  // namespace sallyport
