#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <string>

namespace warpstop::commands {

using Json = nlohmann::json;

/// Something to show, in each of its forms. The texts are renderings of the data: empty, or whole lines.
struct Output {
  std::shared_ptr<const Json> data;  ///< an object, never null. Its strings may hold bytes that are not UTF-8
  std::string text;
  std::string coloured;  ///< the same text, with a terminal's colour codes
};

/// What a command line gave.
struct Result : Output {
  std::string command;  ///< its full name, such as "info breakpoints"; empty if the line named none
  std::string error;    ///< why it failed, with no newline at the end; empty if it did not
  bool more = false;    ///< the client's next lines belong to this command, up to one that says `end`

  bool ok() const { return error.empty(); }
};

/// Something that happened, told to every client. docs/commands.md lists the members of the data.
///
///   "stopped"       a kernel has stopped
///   "held"          the stop lasts: no breakpoint's commands have resumed it. It has no text
///   "resumed"       it runs again
///   "launch-ended"  a debugged launch is over: data["outcome"] is "finished", "faulted" or "killed"
///   "breakpoint"    a breakpoint was bound or moved, or its condition stays on the host
///   "output"        the result of one of a breakpoint's commands
///   "verified"      data["verdict"] is "same", "different", "unsteady" or "refused"
///   "raced"         a launch has been checked for races
///   "progress"      data["done"] of data["total"] bytes of a snapshot are written. It has no text
///   "notice"        data["message"]. With data["undebugged"], something that was wanted runs without the debugger
///   "numbered"      data["number"] has been given to a breakpoint. It has no text: see Service::announce_numbers()
///   "exited"        the program is ending; data["unbound"] lists the breakpoints that never bound
struct Event : Output {
  std::string kind;
};

}  // namespace warpstop::commands
