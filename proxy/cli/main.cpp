#include <sys/prctl.h>

#include <exception>
#include <iostream>

#include "proxy/cli/command.hpp"

int main(int argc, char** argv) {
  // Most commands hold a key or a secret: no core dump, and no reading of this process by others of the same user.
  prctl(PR_SET_DUMPABLE, 0);
  try {
    const int status = sallyport::cli::dispatch(argc, argv);
    if (!std::cout.flush()) return sallyport::cli::fail({"cannot write to standard output"});
    return status;
  } catch (const std::exception& error) {
    return sallyport::cli::fail({error.what()});
  }
}
