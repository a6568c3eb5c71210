// The record that ends each batch. The seal proves that a batch changed; this tells which of its records did.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/audit/record.hpp"

namespace sallyport::audit {

// A record's checksum. It only locates a change, so it need not resist forgery.
using Mark = std::uint16_t;

Mark mark_of(const Record& record);

struct Contents {
  std::uint64_t records_before = 0;  // In the chain, not counting records of this type.
  std::vector<Mark> marks;

  static std::optional<Contents> decode(std::string_view fields);
  // Looks for the one with this count anywhere in `bytes`, however they are framed.
  static std::optional<Contents> search(std::string_view bytes, std::uint64_t records_before);
};

// Lists the records from byte `start` of `batch` at its end, and returns how many they are.
std::size_t append_contents(std::string& batch, std::size_t start, std::uint64_t records_before);

// How many records a chain has after this batch, given how many it had before as far as the caller knows.
std::uint64_t records_after(std::string_view records, std::uint64_t before);

}  // namespace sallyport::audit
