#include "policy/rules/near_pairs.hpp"

#include <algorithm>
#include <map>

#include "policy/patterns/hash.hpp"

namespace sallyport::policy {
namespace {

constexpr std::size_t most_segments_compared = 16;
constexpr std::size_t few_enough_to_pair = 4;

// A rule, as a row of traits that all its paths share. Two rows are apart if both have some trait, and differ in it.
struct Row {
  const Rule* rule;
  std::vector<std::optional<std::uint64_t>> traits;
};
using Rows = std::vector<const Row*>;

// The account in the host, and then for each leading segment its literal text and the account in it.
Row row_of(const Rule& rule, const PathPattern& path, bool by_host_account) {
  std::optional<std::uint64_t> account;
  if (rule.accounts.size() == 1 && rule.accounts.front().is_literal()) {
    account = hash_any_case(empty_hash, rule.accounts.front().literal());
  }
  Row row{&rule, {by_host_account ? account : std::nullopt}};
  for (std::size_t i = 0; i < std::min(path.parts.size(), most_segments_compared) && !path.parts[i].spans; ++i) {
    const Glob& glob = path.parts[i].glob;
    row.traits.push_back(glob.is_literal() ? std::optional(hash_any_case(empty_hash, glob.literal())) : std::nullopt);
    row.traits.push_back(std::ranges::count(path.accounts, static_cast<int>(i)) > 0 ? account : std::nullopt);
  }
  return row;
}

std::vector<Row> rows_of(std::span<const Rule* const> rules, bool by_host_account) {
  std::vector<Row> rows;
  for (const Rule* rule : rules) {
    Row& row = rows.emplace_back(row_of(*rule, rule->paths.empty() ? PathPattern() : rule->paths[0], by_host_account));
    for (std::size_t i = 1; i < rule->paths.size(); ++i) {
      const Row other = row_of(*rule, rule->paths[i], by_host_account);
      row.traits.resize(std::min(row.traits.size(), other.traits.size()));
      for (std::size_t trait = 0; trait < row.traits.size(); ++trait) {
        if (row.traits[trait] != other.traits[trait]) row.traits[trait].reset();
      }
    }
  }
  return rows;
}

Rows pointers_to(const std::vector<Row>& rows) {
  Rows pointers;
  pointers.reserve(rows.size());
  for (const Row& row : rows) pointers.push_back(&row);
  return pointers;
}

// Rows, sorted by one trait.
struct Sorted {
  Sorted(const Rows& rows, std::size_t trait) {
    for (const Row* row : rows) {
      const bool has_it = trait < row->traits.size() && row->traits[trait].has_value();
      (has_it ? with : without).push_back(row);
      if (has_it) by_value[*row->traits[trait]].push_back(row);
    }
  }

  std::map<std::uint64_t, Rows> by_value;
  Rows with, without;
};

void pair_up(const Rows& ours, const Rows& theirs, std::size_t trait,
             const std::function<void(const Rule&, const Rule&)>& visit) {
  if (std::min(ours.size(), theirs.size()) <= few_enough_to_pair || trait > 2 * most_segments_compared) {
    for (const Row* a : ours) {
      for (const Row* b : theirs) visit(*a->rule, *b->rule);
    }
    return;
  }
  const Sorted a(ours, trait), b(theirs, trait);
  for (const auto& [value, rows] : a.by_value) {
    if (const auto same = b.by_value.find(value); same != b.by_value.end())
      pair_up(rows, same->second, trait + 1, visit);
  }
  pair_up(a.with, b.without, trait + 1, visit);
  pair_up(a.without, theirs, trait + 1, visit);
}

}  // namespace

void for_each_near_pair(std::span<const Rule* const> ours, std::span<const Rule* const> theirs, bool by_host_account,
                        const std::function<void(const Rule&, const Rule&)>& visit) {
  const std::vector<Row> a = rows_of(ours, by_host_account), b = rows_of(theirs, by_host_account);
  pair_up(pointers_to(a), pointers_to(b), 0, visit);
}

}  // namespace sallyport::policy
