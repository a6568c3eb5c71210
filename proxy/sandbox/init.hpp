// The first process in a sandbox: it starts the command, passes signals on, and reports how the command ends.
#pragma once

namespace sallyport::sandbox {

// What the launcher gives init: a descriptor, and variables that are set or not.
constexpr int init_channel = 3;
constexpr const char* init_opens_terminal = "SALLYPORT_INIT_TERMINAL";
constexpr const char* init_owns_host_files = "SALLYPORT_INIT_OWNER";

// Init is this same program, so a program that makes sandboxes calls this first. It returns unless the process is init.
void act_as_init_if_asked();

}  // namespace sallyport::sandbox
