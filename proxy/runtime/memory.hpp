// The allocator keeps what is freed, for the next burst of requests.
#pragma once

namespace sallyport::runtime {

// Empties this thread's caches, and gives the system the pages that are wholly free.
void release_free_memory();

}  // namespace sallyport::runtime
