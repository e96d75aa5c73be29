#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "support/bytes.h"

namespace warpstop {

struct ChildProgram {
  std::vector<std::string> command;      ///< a path, and the arguments
  std::vector<std::string> environment;  ///< all of it, as NAME=VALUE
  ByteView input;
  std::optional<std::chrono::milliseconds> time_limit;  ///< it is killed then
};

struct ChildOutput {
  std::string text;  ///< its standard output and error together
  bool timed_out = false;
};

/// Runs a program to its end. Throws an Error if it cannot be started.
///
/// It is safe inside a user's process: the child gets none of its files or signal settings. There is no exit status,
/// because that process may ignore SIGCHLD, or collect the child first.
ChildOutput run_child(ChildProgram program);

/// As execve() takes them.
std::vector<char*> null_terminated(std::vector<std::string>& words);

}  // namespace warpstop
