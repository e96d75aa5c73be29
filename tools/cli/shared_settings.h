#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/commands/table.h"

namespace warpstop::cli {

/// The breakpoints and settings that all processes of a program share, as the command lines that make them.
///
/// A shared breakpoint has one number in every process. A process may also have breakpoints of its own, as from
/// warpstop_break(). New ones avoid those numbers, and commands about them stay in that process.
class SharedSettings {
 public:
  struct Line {
    std::string text;
    uint32_t number = 0;  ///< of the breakpoint that it sets, if it sets one
  };
  using Lines = std::vector<Line>;

  /// Whether a command changes what every process, present or future, must know.
  static bool covers(const commands::Command& command, bool stopped);

  uint32_t next_number() const { return last_number_ + 1; }
  void note_number(uint32_t number) { last_number_ = std::max(last_number_, number); }

  // Each of these is told what has happened in one process, and gives what the others must be sent.

  /// A command that covers() has succeeded. For a block, the line is its first.
  Lines after_command(const std::string& line, const commands::Result& result);
  /// `continue COUNT` has given this data.
  Lines after_continue(const commands::Json& data);
  /// The data of a "stopped" event, and of an "exited" one.
  Lines after_stop(const commands::Json& stop);
  Lines after_exit(const commands::Json& exit);

  Lines for_new_process() const;
  void end_run() { to_ignore_.clear(); }

 private:
  Lines for_each_shared(const commands::Result& result) const;
  Lines keep(Lines lines);
  Line set_to_ignore(uint32_t number, uint64_t hits);

  Lines history_;
  std::set<uint32_t> numbers_;              ///< of the shared breakpoints that exist
  std::map<uint32_t, uint64_t> to_ignore_;  ///< what is left of a `continue COUNT`, by breakpoint
  uint32_t last_number_ = 0;
};

}  // namespace warpstop::cli
