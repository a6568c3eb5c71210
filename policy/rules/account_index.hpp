// Allow rules, indexed by the accounts that they list, for the many that share a host and a path.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "policy/rules/rule.hpp"

namespace sallyport::policy {

using Rules = std::vector<const Rule*>;

// It has `accounts`, and none holds a wildcard.
bool lists_literal_accounts(const Rule& rule);

class RulesByAccount {
 public:
  // For a rule that lists literal accounts.
  void add(const Rule& rule);
  // In the order that they were added: the rules that list `account` in any case, and maybe others.
  std::span<const Rule* const> listing(std::string_view account) const;

 private:
  std::unordered_map<std::uint64_t, Rules> rules_;
};

class AccountIndex {
 public:
  // `rules` are in the order of comes_before.
  explicit AccountIndex(std::span<const Rule* const> rules);

  // Leaves out only rules that refuse the request, and that get no further than an earlier one that is visited.
  template <class Visit>
  void for_each_contender(const RequestView& view, const Visit& visit) const {
    for (const Rule* rule : others_) visit(*rule);
    for (const Family& family : families_) {
      visit(*family.first);
      // A rule must list every account that the request names, so any one of them will do.
      for (const Rule* rule : family.rest.listing(match_allow(*family.first, view).account)) visit(*rule);
    }
  }

 private:
  // Rules with the same paths and methods, which find the same accounts in a request.
  struct Family {
    const Rule* first;
    RulesByAccount rest;
  };

  std::vector<Family> families_;
  Rules others_;
};

}  // namespace sallyport::policy
