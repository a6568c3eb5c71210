#include "proxy/runtime/memory.hpp"

#include "proxy/net/buffer.hpp"

#ifdef SALLYPORT_TCMALLOC
#include <gperftools/malloc_extension_c.h>
#endif

namespace sallyport::runtime {

void release_free_memory() {
  net::release_unused_blocks();
#ifdef SALLYPORT_TCMALLOC
  MallocExtension_MarkThreadIdle();
  MallocExtension_ReleaseFreeMemory();
#endif
}

}  // namespace sallyport::runtime
