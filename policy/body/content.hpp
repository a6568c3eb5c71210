// What a body's fields say about it, and the body with its content encoding undone.
#pragma once

#include <utility>
#include <vector>

#include "policy/request.hpp"
#include "proxy/base/result.hpp"

// Every reader here is pure and bounded. An Error means that the body is unreadable: its message
// completes "the body cannot be read: ", and quotes nothing from the request.
namespace sallyport::policy::body {

using Fields = std::span<const Field>;

// The values of every field of this lower-case name, also where it is written with underscores.
std::vector<std::string_view> values_of(Fields fields, std::string_view name);

// A value with parameters, as in Content-Type and Content-Disposition.
struct MediaType {
  static Result<MediaType> parse(std::string_view text);
  const std::string* parameter(std::string_view wanted) const;

  std::string name;                                             // In lower case; empty if there is no such field.
  std::vector<std::pair<std::string, std::string>> parameters;  // Names are in lower case, and none is repeated.
};

Result<MediaType> media_type(Fields fields);

// Undoes gzip or deflate, up to `limit` bytes. The result is `bytes` itself, or lies in `storage`.
Result<std::string_view> decode(Fields fields, std::string_view bytes, std::size_t limit, std::string& storage);
// The same for the start of a body: as much as can be decoded so far, cut at `limit`.
Result<std::string_view> decode_start(Fields fields, std::string_view bytes, std::size_t limit, std::string& storage);

// Passes text that reads the same in its declared charset as in UTF-8, since many origins ignore the declaration.
Status check_charset(const MediaType& type, std::string_view text);

}  // namespace sallyport::policy::body
