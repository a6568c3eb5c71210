// Finds a token where a request that is signed for AWS names its key. The gateway verifies the signature itself.
#pragma once

#include "policy/credentials/carried.hpp"

namespace sallyport::policy {

// Amends what `find_carried` gave, which takes every signature for foreign.
void find_signing_tokens(const RequestView& view, const Sites& sites, const CredentialTable& table,
                         const Tokens& tokens, std::pmr::vector<Carried>& all);

}  // namespace sallyport::policy
