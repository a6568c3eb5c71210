// The journal's folder: its key, its index of chains, and where segments are. docs/audit.md has the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/base/result.hpp"
#include "proxy/base/secret.hpp"

namespace sallyport::audit {

std::int64_t now_ms();

std::string chain_name(std::uint64_t chain);
std::optional<std::uint64_t> parse_chain_name(std::string_view name);

// Each use of the journal's key has a key of its own.
Secret derive_key(const Secret& journal_key, std::string_view purpose);

struct IndexEntry {
  std::uint64_t chain = 0;
  std::int64_t created_ms = 0;
};

struct Index {
  std::vector<IndexEntry> chains;
  std::optional<std::size_t> first_bad_line;
};

class Layout {
 public:
  explicit Layout(const std::string& state_dir) : folder_(state_dir + "/audit") {}

  const std::string& folder() const { return folder_; }
  std::string key_file() const { return folder_ + "/key"; }
  std::string index_file() const { return folder_ + "/index"; }
  std::string chain_folder(std::uint64_t chain) const { return folder_ + "/" + chain_name(chain); }
  std::string segment_file(std::uint64_t chain, std::uint32_t number) const;

  // Makes the key and the index on first use, and returns the key.
  Result<Secret> prepare() const;
  Result<Secret> read_key() const;
  Status add_to_index(const Secret& key, IndexEntry entry) const;
  // With an empty key, nothing is verified.
  Result<Index> read_index(const Secret& key) const;

  // What is on disk, in ascending order.
  Result<std::vector<std::uint64_t>> list_chains() const;
  Result<std::vector<std::uint32_t>> list_segments(std::uint64_t chain) const;

 private:
  std::string folder_;
};

}  // namespace sallyport::audit
