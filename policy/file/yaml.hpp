// A strict YAML tree for policies and configuration: every scalar is text, and every node knows its place.
// Readers report a fault by throwing LoadError, and `checked` turns it into a Result where reading ends.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/base/address.hpp"
#include "proxy/base/result.hpp"

namespace sallyport::policy::yaml {

constexpr std::size_t largest_file = std::size_t{16} << 20;
constexpr std::size_t deepest_nesting = 32;
constexpr std::size_t most_expanded_nodes = 4'000'000;
constexpr std::size_t most_expanded_text = std::size_t{64} << 20;

struct LoadError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Read>
auto checked(const Read& read) -> Result<decltype(read())> {
  try {
    return read();
  } catch (const LoadError& error) {
    return Error{error.what()};
  }
}

struct Position {
  std::shared_ptr<const std::string> file;
  std::uint32_t line = 0, column = 0;  // From 1; 0 for text that no file holds.

  std::string text() const;  // FILE:LINE:COLUMN
  [[noreturn]] void fail(std::string_view message) const;

  template <class T>
  T require(Result<T> result) const {
    if (!result) fail(result.error().message);
    return *std::move(result);
  }
};

using Words = std::span<const std::string_view>;

// "; did you mean 'WORD'?" for the nearest of `known`, or nothing if none is near.
std::string did_you_mean(std::string_view word, Words known);
// The start of `text`, printable and in single quotes.
std::string quote(std::string_view text);

struct Node {
  enum class Kind : std::uint8_t { null, scalar, list, map };
  struct Entry {
    const Node* key;  // Always a scalar.
    const Node* value;
  };

  Kind kind = Kind::null;
  Position at;
  std::string scalar;
  std::vector<const Node*> items;
  std::vector<Entry> members;  // With `<<` merged in.

  bool is_null() const { return kind == Kind::null; }
  [[noreturn]] void fail(std::string_view message) const { at.fail(message); }

  const std::string& text() const;
  const std::string& nonempty_text() const;
  bool boolean() const;
  std::uint64_t number(std::uint64_t least, std::uint64_t most) const;
  std::uint64_t size() const;
  std::chrono::milliseconds duration() const;
  IpNetwork network() const;
  // The index of this scalar in `words`.
  std::size_t one_of(std::initializer_list<std::string_view> words) const;

  // A single value is a list of one, and a null an empty list.
  std::vector<const Node*> list() const;
  std::vector<const Node*> nonempty_list() const;
  // A null is an empty mapping.
  std::span<const Entry> entries() const;
  const Node* find(std::string_view key) const;
  const Node& get(std::string_view key) const;
  // False if the key is missing.
  bool flag(std::string_view key) const;
  // Refuses any other key.
  void expect_keys(Words known) const;
  void expect_keys(std::initializer_list<std::string_view> known) const { expect_keys(Words(known)); }
  // Refuses a `version` key other than 1.
  void expect_version_1() const;
};

// UTF-8 with LF line ends, from any Unicode encoding and line end. Control characters are an error.
std::string decode_text(std::string_view bytes, const Position& file);

class Tree {
 public:
  // `file` is the name for messages.
  Tree(std::string_view bytes, const std::string& file);
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;

  const Node& root() const { return *root_; }

 private:
  std::deque<Node> nodes_;
  const Node* root_ = nullptr;
};

}  // namespace sallyport::policy::yaml
