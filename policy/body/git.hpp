// Reads what a git push asks for from the start of its body, before the pack.
#pragma once

#include "policy/body/content.hpp"

namespace sallyport::policy::body {

constexpr std::size_t most_push_command_bytes = std::size_t{4} << 20;

struct RefUpdate {
  std::string ref;  // A well-formed name under refs/.
  bool deletes = false;
};

struct Push {
  std::vector<RefUpdate> updates;    // None in the probe that git sends before a large push.
  std::vector<std::string> options;  // From `git push -o`. Forges act on them: merge_request.create, repo.private.
  bool wants_report = false, side_band = false;
};

// `start` is the body of git-receive-pack as sent so far, and `whole` says that no more follows.
// Nothing means that more is needed.
Result<std::optional<Push>> read_push(Fields fields, std::string_view start, bool whole);

}  // namespace sallyport::policy::body
