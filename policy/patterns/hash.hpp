// FNV-1a, where a hash must be the same on every machine or ignore letter case. It resists no attacker.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "proxy/base/text.hpp"

namespace sallyport::policy {

constexpr std::uint64_t empty_hash = 0xcbf29ce484222325;

constexpr std::uint64_t hash_step(std::uint64_t hash, std::uint64_t value) {
  return (hash ^ value) * 0x100000001b3;
}

template <class Fold = std::identity>
constexpr std::uint64_t hash_text(std::uint64_t hash, std::string_view text, Fold fold = {}) {
  for (const char c : text) hash = hash_step(hash, static_cast<unsigned char>(fold(c)));
  return hash_step(hash, hash >> 32);
}

constexpr std::uint64_t hash_any_case(std::uint64_t hash, std::string_view text) {
  return hash_text(hash, text, [](char c) { return to_lower(c); });
}

}  // namespace sallyport::policy
