// Hands libFuzzer's inputs to the one target that a fuzzer is linked with.
#include "tests/fuzz/support/harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  sallyport::fuzz::targets().begin()->second({data, size});
  return 0;
}
