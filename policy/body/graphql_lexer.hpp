// Splits a GraphQL document into tokens, refusing what servers would split differently.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/base/result.hpp"

namespace sallyport::policy::body {

struct GraphqlToken {
  enum class Kind : std::uint8_t { end, mark, name, number, string };
  Kind kind = Kind::end;
  std::string text;  // A string's is decoded.
};

// The last token is `end`.
Result<std::vector<GraphqlToken>> graphql_tokens(std::string_view document);

}  // namespace sallyport::policy::body
