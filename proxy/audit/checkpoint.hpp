// A chain's state at one moment, and its signed form for keeping elsewhere.
#pragma once

#include <compare>

#include "proxy/audit/segment.hpp"

namespace sallyport::audit {

// A place between two batches of a chain. Zeros are its very start.
struct Position {
  std::uint32_t segment = 0;
  std::uint64_t offset = 0;

  std::string text() const;
  // Takes two numbers from the front of `words`.
  static std::optional<Position> take(std::string_view& words);
  auto operator<=>(const Position&) const = default;
};

struct Checkpoint {
  std::uint64_t chain = 0;
  std::int64_t time_ms = 0;
  Position at;
  std::uint64_t records = 0;  // Before `at`, in the whole chain.
  Seal seal{};                // The one that ends at `at`, and so covers all of them.
  bool closes = false;        // Nothing follows it.

  // "checkpoint" or "closed", then CHAIN TIME SEGMENT OFFSET RECORDS SEAL.
  std::string text() const;
  static std::optional<Checkpoint> parse(std::string_view text);
  std::string id() const;
};

// Signs with Ed25519, so that a holder of the public key can check a checkpoint and cannot make one.
class Signer {
 public:
  explicit Signer(const Secret& journal_key);

  // The checkpoint as a signed OCSF event, on one line.
  std::string to_ocsf(const Checkpoint& checkpoint) const;
  // In base64.
  std::string signature(const Checkpoint& checkpoint) const;
  const std::string& public_key() const { return public_key_; }

 private:
  std::shared_ptr<EVP_PKEY> key_;
  std::string public_key_;
};

// What a signed statement has before the checkpoint's text.
constexpr std::string_view statement_prefix = "sallyport-checkpoint 1 ";

}  // namespace sallyport::audit
