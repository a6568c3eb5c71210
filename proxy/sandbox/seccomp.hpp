// Refuses the system calls that reach past namespaces.
#pragma once

#include "proxy/base/result.hpp"

namespace sallyport::sandbox {

// For this process and all that it starts. With `owns_host_files`, what the sandbox writes may belong to root
// on the host, so it also cannot make a file that grants a privilege.
Status load_seccomp_filter(bool owns_host_files);

}  // namespace sallyport::sandbox
