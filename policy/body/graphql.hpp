// The outline of a GraphQL request: which fields it selects, with which arguments.
#pragma once

#include "policy/body/content.hpp"

namespace sallyport::policy::body {

// One scalar in a field's arguments, with variables and their defaults filled in. Nulls are left out.
struct GraphqlArgument {
  std::string path;  // As a JSON pointer: /owner, /input/repositoryId, /ids/0.
  std::string text;
};

struct GraphqlField {
  std::string name;  // Never the alias.
  std::vector<GraphqlArgument> arguments;
  std::vector<GraphqlField> fields;  // With fragments spread, whatever their conditions and directives.
};

struct GraphqlOperation {
  std::string type;  // query, mutation or subscription.
  std::vector<GraphqlField> fields;
};

// Every operation of every document in the request, whichever `operationName` picks; never none.
// With an empty body the request is in `target`'s query. `bytes` is the body as sent, decoded up to `limit`.
Result<std::vector<GraphqlOperation>> read_graphql(std::string_view target, Fields fields, std::string_view bytes,
                                                   std::size_t limit);

}  // namespace sallyport::policy::body
