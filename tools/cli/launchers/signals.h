#pragma once

// The CLI's signals. It blocks those that it handles and changes no disposition, but for SIGCHLD's, so that a program
// can start with just the signals of a plain run.

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <mutex>
#include <vector>

#include "runtime/protocol/socket.h"

namespace warpstop::cli {

struct InheritedSignals {
  sigset_t mask{};
  bool ignores_sigchld = false;
};
/// As they were at the first call, which main() makes.
const InheritedSignals& inherited_signals();

/// A signalfd for SIGCHLD and, with `ctrl_c`, SIGINT. Call it before making a thread that does not block them.
protocol::Descriptor take_over_signals(bool ctrl_c);

/// Keeps a program in step with what signals do to the CLI, whatever the main thread is waiting for. A signal that ends
/// the CLI first ends the program and removes the sockets. There is one at a time.
class SignalRelay {
 public:
  struct Program {
    pid_t id = 0;            ///< 0 while none runs
    bool own_group = false;  ///< then it gets the terminal's signals only from here
    bool detached = false;   ///< then it gets the signal itself, instead of being killed
    std::vector<std::filesystem::path> sockets;
  };

  /// Make it before any thread that does not block signals. `ctrl_c_ends` tells whether SIGINT is one that ends the
  /// CLI.
  explicit SignalRelay(bool ctrl_c_ends);
  ~SignalRelay() { follow({}); }
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;

  static void follow(Program program);
  /// Makes signals wait, so that none falls between a program's start and follow().
  static std::unique_lock<std::recursive_mutex> hold();
};

}  // namespace warpstop::cli
