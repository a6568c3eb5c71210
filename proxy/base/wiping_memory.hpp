// free and realloc for the C libraries that secrets pass through: what they give back is overwritten first.
#pragma once

#include <cstddef>

namespace sallyport {

void wiping_free(void* block);
void* wiping_realloc(void* block, std::size_t size);

}  // namespace sallyport
