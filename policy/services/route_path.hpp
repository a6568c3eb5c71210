// A path pattern of a service description, whose accounts may take several segments or be ids.
#pragma once

#include <map>
#include <string>

#include "policy/patterns/path_pattern.hpp"

namespace sallyport::policy {

struct RoutePath {
  struct Bound {
    std::size_t count = 0;
    bool from_end = false;
  };
  struct Capture {
    Bound begin, end;
    std::string lookup;  // If set, the segment is a number to look up.

    Segments of(Segments segments) const;
  };

  PathPattern pattern;
  std::vector<Capture> captures;

  // {account} and {account:PATTERN} side by side make one account. {id:LOOKUP} is a number.
  static Result<RoutePath> parse(std::string_view text);
  bool matches(Segments segments, Case letters) const;
};

using NamedLists = std::map<std::string, std::vector<std::string>, std::less<>>;

// Every text that {a,b} and {LIST} can make of `text`. Other braces stay.
Result<std::vector<std::string>> expand_braces(std::string_view text, const NamedLists& lists = {});

}  // namespace sallyport::policy
