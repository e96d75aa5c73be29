#pragma once

// Finding the processes that `warpstop attach` names, on this host and through bridges.

#include "runtime/protocol/socket.h"
#include "tools/cli/options.h"
#include "tools/cli/output/printer.h"

namespace warpstop::cli {

/// A connection to a process that has the library loaded.
struct Reached {
  std::string host;  ///< empty unless a bridge leads to it
  pid_t process = 0;
  protocol::Descriptor socket;
};

/// Connects to the processes that the options name, or to all if they name none. Throws an Error if one that is named
/// cannot be reached, or if a bridge does not start.
std::vector<Reached> reach_processes(const AttachOptions& options, const Printer& printer);

/// `warpstop bridge`: serves this user's processes on standard input and output, until either side has ended.
void serve_bridge();

}  // namespace warpstop::cli
