#include "policy/file/secret_ref.hpp"

#include <algorithm>

#include "policy/file/file_path.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

constexpr std::size_t longest_name = 255;
constexpr std::size_t longest_reference = 4096;
constexpr std::string_view prefixes[] = {"store://", "env://", "file://", "vault://", "exec://"};

bool has_plain_segments(std::string_view path) {
  if (path.empty() || path.ends_with('/')) return false;
  while (!path.empty()) {
    const std::string_view segment = take_until(path, '/');
    if (segment.empty() || segment == "." || segment == "..") return false;
  }
  return true;
}

Result<SecretRef> parse_rest(SecretRef::Source source, std::string_view rest, std::string_view folder) {
  using enum SecretRef::Source;
  if (source == store && !is_store_name(rest)) return Error{"expected store://NAME, with letters, digits and ._@-/"};
  if (source == env && !is_variable_name(rest)) return Error{"expected env://NAME, with letters, digits and _"};
  if (source == file) {
    if (rest.empty()) return Error{"expected file://PATH"};
    return SecretRef{file, absolute_path(rest, folder), ""};
  }
  if (source == exec) {
    const bool lacks_field = rest.ends_with('#');
    const std::string_view name = take_until(rest, '#');
    // An argument that starts with '-' would be an option of the command.
    if (lacks_field || !is_store_name(name) || name.find("/-") != std::string_view::npos) {
      return Error{"expected exec://COMMAND[/ARGUMENT][#FIELD], with letters, digits and ._@-/ and no '-' first"};
    }
    return SecretRef{exec, std::string(name), std::string(rest)};
  }
  if (source != vault) return SecretRef{source, std::string(rest), ""};
  const std::string_view path = take_until(rest, '#');
  if (rest.empty() || path.find('/') == std::string_view::npos || !has_plain_segments(path) ||
      path.find_first_of("?%\\") != std::string_view::npos) {
    return Error{"expected vault://MOUNT/PATH#FIELD, with no empty or dot segment and none of ?%\\ in the path"};
  }
  return SecretRef{vault, std::string(path), std::string(rest)};
}

}  // namespace

bool is_store_name(std::string_view name) {
  const auto fits = [](char c) {
    return is_alpha(c) || is_digit(c) || std::string_view("._@-/").find(c) != std::string_view::npos;
  };
  return name.size() <= longest_name && !name.starts_with('-') && has_plain_segments(name) &&
         std::ranges::all_of(name, fits);
}

bool is_variable_name(std::string_view name) {
  return !name.empty() && name.size() <= longest_name && !is_digit(name.front()) &&
         std::ranges::all_of(name, [](char c) { return is_alpha(c) || is_digit(c) || c == '_'; });
}

Result<SecretRef> SecretRef::parse(std::string_view text, std::string_view folder) {
  if (text.size() > longest_reference || std::ranges::any_of(text, is_control)) {
    return Error{"a secret reference is one line of at most 4096 bytes"};
  }
  for (std::size_t i = 0; i < std::size(prefixes); ++i) {
    if (istarts_with(text, prefixes[i])) {
      return parse_rest(static_cast<Source>(i), text.substr(prefixes[i].size()), folder);
    }
  }
  return Error{
      "expected a reference to a secret, never the secret itself: "
      "store://NAME, env://NAME, file://PATH, vault://MOUNT/PATH#FIELD or exec://COMMAND"};
}

std::string SecretRef::text() const {
  return concat(prefixes[static_cast<std::size_t>(source)], name, field.empty() ? "" : "#", field);
}

}  // namespace sallyport::policy
