// The parts of `sallyport session` that join a session to a sandbox's network.
#pragma once

#include "proxy/cli/local_gateway.hpp"

namespace sallyport::cli {

// `session create`'s --netns, --files and --files-at.
struct Placement {
  std::string netns, files, files_at;

  bool is_given() const { return !netns.empty() || !files.empty() || !files_at.empty(); }
};

// Makes the session of `request`, and returns the gateway's reply with the variables that such a sandbox needs.
Result<boost::json::value, Refusal> create_placed(const Common& common, const boost::json::object& request,
                                                  const Placement& placement);

void declare_attach(Command& session);

}  // namespace sallyport::cli
