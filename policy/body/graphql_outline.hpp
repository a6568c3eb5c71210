// Turns one GraphQL document and its variables into operations.
#pragma once

#include <map>

#include "policy/body/graphql.hpp"

namespace sallyport::policy::body {

// The scalars of each variable, by paths that start below it. One that is null has none.
using GraphqlVariables = std::map<std::string, std::vector<GraphqlArgument>, std::less<>>;

// What one request may still cost, since fragments and variables multiply what is written.
struct GraphqlBudget {
  std::size_t steps = 500'000;
  std::size_t bytes = std::size_t{1} << 20;  // The reader adds twice the request's size.
};

Result<std::vector<GraphqlOperation>> outline_graphql(std::string_view document, const GraphqlVariables& variables,
                                                      GraphqlBudget& budget);

}  // namespace sallyport::policy::body
