#include "policy/rules/account_index.hpp"

#include <algorithm>

#include "policy/patterns/hash.hpp"

namespace sallyport::policy {
namespace {

// Finding a family's contenders costs as much as trying two or three rules.
constexpr std::size_t smallest_family = 4;

struct FamilyHash {
  std::size_t operator()(const Rule* rule) const {
    std::uint64_t hash = empty_hash;
    for (const PathPattern& path : rule->paths) {
      for (const PathPattern::Part& part : path.parts) hash = hash_text(hash, part.glob.literal());
    }
    for (const std::string& method : rule->methods) hash = hash_text(hash, method);
    for (const Place& place : rule->account_from) hash = hash_text(hash, place.name);
    if (!rule->account_in_host) return hash;
    for (const HostPattern& host : rule->hosts) hash = hash_text(hash, host.domain);
    return hash;
  }
};

struct SameFamily {
  bool operator()(const Rule* a, const Rule* b) const {
    return a->paths == b->paths && a->encoded_slashes == b->encoded_slashes && a->methods == b->methods &&
           a->account_from == b->account_from && a->account_in_host == b->account_in_host &&
           (!a->account_in_host || a->hosts == b->hosts);
  }
};

}  // namespace

bool lists_literal_accounts(const Rule& rule) {
  return !rule.accounts.empty() && std::ranges::all_of(rule.accounts, &Glob::is_literal);
}

void RulesByAccount::add(const Rule& rule) {
  for (const Glob& account : rule.accounts) {
    Rules& rules = rules_[hash_any_case(empty_hash, account.literal())];
    if (rules.empty() || rules.back() != &rule) rules.push_back(&rule);
  }
}

std::span<const Rule* const> RulesByAccount::listing(std::string_view account) const {
  const auto found = rules_.find(hash_any_case(empty_hash, account));
  if (found == rules_.end()) return {};
  return found->second;
}

AccountIndex::AccountIndex(std::span<const Rule* const> rules) {
  std::unordered_map<const Rule*, Rules, FamilyHash, SameFamily> alike;
  for (const Rule* rule : rules) {
    (!rule->is_deep() && lists_literal_accounts(*rule) ? alike[rule] : others_).push_back(rule);
  }
  for (const auto& [first, members] : alike) {
    if (members.size() < smallest_family) {
      others_.insert(others_.end(), members.begin(), members.end());
      continue;
    }
    Family& family = families_.emplace_back(Family{first});
    for (const Rule* rule : std::span(members).subspan(1)) family.rest.add(*rule);
  }
}

}  // namespace sallyport::policy
