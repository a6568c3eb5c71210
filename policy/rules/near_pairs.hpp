// Finds the pairs of rules that might match one request, without looking at every pair.
#pragma once

#include <functional>
#include <span>

#include "policy/rules/rule.hpp"

namespace sallyport::policy {

// Visits each pair of one of `ours` and one of `theirs`, unless all their paths have different
// literal segments or different accounts at one position. `by_host_account` says that the two read an account from the
// same label of the host, so that different accounts keep them apart whatever their paths.
void for_each_near_pair(std::span<const Rule* const> ours, std::span<const Rule* const> theirs, bool by_host_account,
                        const std::function<void(const Rule&, const Rule&)>& visit);

}  // namespace sallyport::policy
