// What the command language asks of a debugger in order to run scripts.
#pragma once

#include <map>

#include "runtime/api/places.h"

namespace warpstop::api {

struct Truth {
  bool holds = false;
  WARPSTOP_MEMBERS(holds)
};

/// Evaluates the condition of an `if` or a `while`. A value that is unavailable is an error.
struct TestExpression {
  Scope scope;
  std::string expression;
  WARPSTOP_REQUEST("test-expression", Truth, scope, expression)
};

/// Text that is shown as it is. It need not end a line.
struct PlainText {
  std::string text;
  WARPSTOP_MEMBERS(text)
};

struct FormatText {
  Scope scope;
  std::string arguments;  ///< `"FORMAT",EXPR,...`, as `printf` takes them
  WARPSTOP_REQUEST("format-text", PlainText, scope, arguments)
};

/// Makes a user's own command known to breakpoints' commands, which the debugger runs by itself.
struct DefineCommand {
  static constexpr size_t kMostDefined = 4096;
  std::string name;
  std::vector<std::string> lines;
  std::string help;
  WARPSTOP_REQUEST("define-command", Done, name, lines, help)
};

/// By name.
using Definitions = std::map<std::string, DefineCommand, std::less<>>;

/// Sets `$_exitcode` and `$_exitsignal`, and unsets whichever it lacks. It is for a debugger that outlives the program.
struct NoteExit {
  std::optional<int> status, signal;
  WARPSTOP_REQUEST("note-exit", Done, status, signal)
};

/// The result of `quit STATUS`, which the command language answers itself.
struct ExitStatus {
  int status = 0;
  WARPSTOP_MEMBERS(status)
};

/// A `$name` has been given a number or a pointer. It is sent once LastNumber has asked for announcements.
struct Assigned {
  std::string name;
  std::string expression;  ///< gives the same value in any process
  WARPSTOP_EVENT("assigned", name, expression)
};

}  // namespace warpstop::api
