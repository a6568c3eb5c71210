// The syntax of a reference to a secret.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proxy/base/result.hpp"

namespace sallyport::policy {

struct SecretRef {
  enum class Source : std::uint8_t { store, env, file, vault, exec };

  Source source = Source::store;
  std::string name;   // The entry, the variable, the absolute path, MOUNT/PATH, or COMMAND[/ARGUMENT].
  std::string field;  // For Vault, and for a command that prints JSON.

  // store://NAME, env://NAME, file://PATH, vault://MOUNT/PATH#FIELD or exec://COMMAND[/ARGUMENT][#FIELD].
  // A relative file starts at `folder`, or with none at the working directory.
  // An error never repeats `text`, which may be a literal secret.
  static Result<SecretRef> parse(std::string_view text, std::string_view folder = {});
  std::string text() const;
  bool operator==(const SecretRef&) const = default;
};

// Letters, digits and ._@-/ in segments that are neither empty nor dots, and no leading '-'.
bool is_store_name(std::string_view name);
bool is_variable_name(std::string_view name);

}  // namespace sallyport::policy
