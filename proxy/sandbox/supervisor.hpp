// Stands in for a sandboxed command in the user's job: signals, stops and the terminal pass through it.
#pragma once

#include "proxy/sandbox/channel.hpp"
#include "proxy/sandbox/terminal.hpp"

namespace sallyport::sandbox {

struct Ending {
  int status = 0;             // As a shell gives it: 128+N after signal N.
  bool interrupted = false;   // Ctrl-C killed the command.
  bool job_was_told = false;  // The rest of the user's job got that Ctrl-C too.
};

// Has init start `command`, and waits for its end. `terminal` may be null. Other threads must block all signals.
// Those that it passes on stay blocked in this thread, so that a late one does not cut the caller's last work short.
Result<Ending> supervise(const Channel& channel, Terminal* terminal, const std::vector<std::string>& command);

// A shell stops a loop or a script only for a child that Ctrl-C kills, so this dies likewise if `ending` says so.
void pass_on_interrupt(const Ending& ending);

}  // namespace sallyport::sandbox
