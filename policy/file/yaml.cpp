#include "policy/file/yaml.hpp"

#include <algorithm>

#include "policy/file/units.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy::yaml {
namespace {

constexpr std::size_t longest_quotation = 120;

// Edits between two words, where swapping neighbours is one edit.
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

std::string hint(std::string_view word, Words known) {
  std::string text = did_you_mean(word, known);
  if (!text.empty()) return text;
  for (const auto each : known) text += concat(text.empty() ? "; expected one of: " : ", ", each);
  return text;
}

}  // namespace

std::string Position::text() const {
  const std::string name = file ? printable(*file) : "";
  return line == 0 ? name : concat(name, ":", std::to_string(line), ":", std::to_string(column));
}

void Position::fail(std::string_view message) const {
  throw LoadError(concat(text(), ": ", message));
}

std::string did_you_mean(std::string_view word, Words known) {
  const std::string typed = lower(word.substr(0, longest_quotation));
  std::size_t least = std::clamp<std::size_t>(typed.size() / 2, 1, 3) + 1;
  std::string_view nearest;
  for (const auto candidate : known) {
    if (const auto edits = distance(typed, lower(candidate.substr(0, longest_quotation))); edits < least) {
      least = edits;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : concat("; did you mean ", quote(nearest), "?");
}

std::string quote(std::string_view text) {
  return concat("'", printable(text.substr(0, longest_quotation)), text.size() > longest_quotation ? "...'" : "'");
}

const std::string& Node::text() const {
  if (kind == Kind::null) fail("a value is missing");
  if (kind == Kind::list) fail("expected a single value, not a list");
  if (kind == Kind::map) fail("expected a single value, not a mapping; quote text that holds '{' or ': '");
  return scalar;
}

const std::string& Node::nonempty_text() const {
  if (text().empty()) fail("the value is empty");
  return scalar;
}

bool Node::boolean() const {
  const std::string word = lower(text());
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  fail(concat("expected true or false, not ", quote(scalar)));
}

std::uint64_t Node::number(std::uint64_t least, std::uint64_t most) const {
  const auto value = parse_decimal(text());
  if (value && *value >= least && *value <= most) return *value;
  fail(concat("expected a whole number from ", std::to_string(least), " to ", std::to_string(most), ", not ",
              quote(scalar)));
}

std::uint64_t Node::size() const {
  return at.require(parse_size(text()));
}

std::chrono::milliseconds Node::duration() const {
  return at.require(parse_duration(text()));
}

IpNetwork Node::network() const {
  const auto range = IpNetwork::parse(text());
  if (!range) fail(concat(quote(scalar), " is not a range such as 10.20.0.0/16, with no bit set past its prefix"));
  return *range;
}

std::size_t Node::one_of(std::initializer_list<std::string_view> words) const {
  const auto* found = std::ranges::find(words, text());
  if (found == words.end()) fail(concat("unknown value ", quote(scalar), hint(scalar, words)));
  return found - words.begin();
}

std::vector<const Node*> Node::list() const {
  if (kind == Kind::list || kind == Kind::null) return items;
  return {this};
}

std::vector<const Node*> Node::nonempty_list() const {
  auto all = list();
  if (all.empty()) fail("an empty value could mean all or none; give a value, or leave the key out");
  return all;
}

std::span<const Node::Entry> Node::entries() const {
  if (kind == Kind::list) fail("expected KEY: VALUE pairs, not a list");
  if (kind == Kind::scalar) fail("expected KEY: VALUE pairs, not a single value");
  return members;
}

const Node* Node::find(std::string_view key) const {
  for (const auto& entry : entries()) {
    if (entry.key->scalar == key) return entry.value;
  }
  return nullptr;
}

const Node& Node::get(std::string_view key) const {
  const Node* value = find(key);
  if (value == nullptr) fail(concat("'", key, "' is missing"));
  return *value;
}

bool Node::flag(std::string_view key) const {
  const Node* value = find(key);
  return value != nullptr && value->boolean();
}

void Node::expect_keys(Words known) const {
  for (const auto& entry : entries()) {
    const std::string& key = entry.key->scalar;
    if (std::ranges::find(known, key) == known.end()) {
      entry.key->fail(concat("unknown key ", quote(key), hint(key, known)));
    }
  }
}

void Node::expect_version_1() const {
  const Node* version = find("version");
  if (version != nullptr && version->text() != "1") {
    version->fail(concat("this release reads version 1, not version ", quote(version->scalar)));
  }
}

}  // namespace sallyport::policy::yaml
