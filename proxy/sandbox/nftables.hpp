// A connection to nftables in the network namespace that the thread is in at the first command.
#pragma once

#include <memory>
#include <string>

#include "proxy/base/result.hpp"

struct nft_ctx;

namespace sallyport::sandbox {

// After a change, the last process to drop it waits for the kernel, 10 to 30 ms.
class Nftables {
 public:
  // All of `commands` take effect, or none. Gives what they list, as JSON.
  Result<std::string> run(const std::string& commands);

 private:
  std::shared_ptr<nft_ctx> context_;
};

}  // namespace sallyport::sandbox
