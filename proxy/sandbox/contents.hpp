// The files and variables that Sallyport puts in a sandbox: its names, its user, its trust and its git settings.
#pragma once

#include "proxy/sandbox/git.hpp"
#include "proxy/sandbox/sandbox.hpp"

namespace sallyport::sandbox {

struct Contents {
  Files files;
  Environment environment;
};

// The short list of this process's variables that a sandbox inherits.
Environment inherited_environment();

// What is slow to make is kept under `state_dir`.
Result<Contents> make_contents(const Layout& layout, const Identity& identity, const GitSettings& git,
                               const std::string& ca_pem, const std::string& state_dir);

}  // namespace sallyport::sandbox
