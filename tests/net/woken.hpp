#pragma once

#include "proxy/net/share.hpp"

namespace sallyport::net {

// Resumes this thread's woken coroutines until none is left.
inline void run_woken() {
  while (run_a_slice()) {
  }
}

}  // namespace sallyport::net
