// What a sandbox whose traffic is redirected needs from its session: tokens and trust, and no proxy.
#pragma once

#include <boost/json/object.hpp>
#include <string>

#include "proxy/base/file.hpp"

namespace sallyport::cli {

// Rewrites `env` in the reply that made a session, for a sandbox that sees the trust files in `folder`.
void leave_out_the_proxy(boost::json::object& session, const std::string& folder);

// Does that, and writes the trust files, `env` for a shell and `env.list` for --env-file into `directory`, which the
// sandbox sees as `folder`. All may read them: a token works only from inside its session.
Status write_session_files(boost::json::object& session, const UniqueFd& directory, const std::string& folder);

// The id that such files name; empty if there are none.
std::string session_with_files_in(const std::string& folder);

}  // namespace sallyport::cli
