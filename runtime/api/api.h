// All that a client can ask of the debugger, and all that it is told. The command language, the Debug Adapter Protocol
// and the socket protocol are written in these terms, and know nothing else of the debugger.
#pragma once

#include <functional>

#include "runtime/api/checks.h"
#include "runtime/api/lookups.h"
#include "runtime/api/one_of.h"
#include "runtime/api/printing.h"
#include "runtime/api/running.h"
#include "runtime/api/scripts.h"

namespace warpstop::api {

using Request =
    OneOf<SetBreakpoint, SetCondition, ListBreakpoints, ChangeBreakpoints, LastNumber, Remedy, Suppress, Execute,
          Settings, UseSlices, UseRecording, CountLaunches, SaveSnapshot, Verify, FindRaces, LogLaunches, SelectThread,
          SelectFrame, ListFrames, ListHostFrames, FindAllocation, ListThreads, ListBlocks, ListWarps, ListKernels,
          ListDevices, Evaluate, TypeOf, ListVariables, ListRegisters, Examine, AccessMemory, SurveyThreads,
          UseDisplays, ListSource, FindPlaces, CurrentSource, UseDirectories, UseSubstitutions, Disassemble,
          ListModules, CompleteWord, FlushDprintf, Plot, DumpArray, DumpBytes, ListValues, Explain, TestExpression,
          FormatText, DefineCommand, FindSymbol, SearchMemory, FindFunctions, DescribeFrame, DescribeScope, ListLanes,
          CountMultiprocessors, NoteExit>;

struct CommandHelp {
  std::string name, topic, usage, summary, help;
  std::vector<std::string> aliases;
  WARPSTOP_MEMBERS(name, topic, usage, summary, help, aliases)
};

/// The result of `help`, which the command language answers itself.
struct Help {
  std::optional<CommandHelp> command;
  std::optional<std::vector<CommandHelp>> commands;
  WARPSTOP_MEMBERS(command, commands)
};

using Result =
    OneOf<Done, Breakpoint, BreakpointList, ChangedBreakpoints, Numbered, Remedied, Suppressed, RunState, Settings,
          Slicing, Recording, LaunchCounts, Snapshot, FindRaces, LogLaunches, Selection, SelectedFrame, Backtrace,
          HostBacktrace, Holder, ThreadGroups, Blocks, Warps, Kernels, Devices, Value, Type, Variables, Registers,
          MemoryDump, MemoryBytes, Survey, Displays, Listing, Places, SourceFile, Directories, Substitutions,
          Disassembly, Modules, Words, Help, HeatMap, DumpedArray, DumpedBytes, ValueLog, Explanation, Truth, PlainText,
          NamedAddress, Matches, FrameLayout, ScopeLayout, WarpLanes, Multiprocessors, ExitStatus>;

WARPSTOP_ENUM(ErrorKind, '-',
              kInvalid,      // the request means nothing here, as with an unknown name or a bad address
              kSyntax,       // a command line or a message could not be read
              kNotRunning,   // there is no program
              kNotStopped,   // the request needs a stop
              kNotFound,     // there is no such breakpoint, thread or frame
              kNumberTaken,  // by another breakpoint
              kRefused,      // an assignment where none is allowed
              kInterrupted,  // by the user
              kOutOfMemory,  // on the host
              kInternal)

/// An Error that a client can tell apart from others. Any other is kInvalid.
class Failure : public Error {
 public:
  template <typename... Args>
  Failure(ErrorKind of_kind, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), kind(of_kind) {}

  static Failure from(const std::exception& error);

  ErrorKind kind;
};

struct Reply {
  Result data;
  std::optional<Failure> failure;

  bool ok() const { return !failure; }
  /// Null if it is of another type, as it is after a failure.
  template <typename T>
  const T* as() const {
    return data.as<T>();
  }
};

/// How a client reaches a debugger. It returns when the request has been answered.
using Call = std::function<Reply(const Request&)>;

/// Throws a reply's Failure, if it has one.
inline void require(const Reply& reply) {
  if (reply.failure) throw Failure(*reply.failure);
}

/// Gives a request's result, or throws its Failure.
template <typename R>
typename R::Result ask(const Call& call, const R& request) {
  Reply reply = call(request);
  require(reply);
  return std::move(reply.data).get<typename R::Result>();
}

/// The stop lasts: no breakpoint's commands have resumed it.
struct Held {
  WARPSTOP_EVENT("held")
};

struct Resumed {
  Kernel kernel;
  WARPSTOP_EVENT("resumed", kernel)
};

WARPSTOP_ENUM(Outcome, '-', kFinished, kFaulted, kKilled)

struct LaunchEnded : Residency {
  Kernel kernel;
  Outcome outcome = Outcome::kFinished;
  std::optional<Thread> exited;  ///< the thread that was being stepped
  Text error, advice;            ///< these and the next three are of a fault
  std::optional<Thread> thread;
  std::optional<Place> place, launched_from;
  WARPSTOP_EVENT("launch-ended", kernel, outcome, exited, error, advice, thread, place, launched_from, slices,
                 longest_stay_ms, leaving_ms)
};

/// What a command line has given. As an event, it is one of a breakpoint's commands.
struct Output : Reply {
  std::string command;  ///< its full name, such as "info breakpoints"; empty if the line named none
  std::string text;     ///< with a terminal's colour codes. Whole lines, but for those of `echo` and `printf`
  Flag more;            ///< the next lines belong to this command, up to one that says `end`
  Text origin;          ///< `FILE:LINE` of the line that has failed, if that is inside a block or a sourced file

  bool quits() const { return ok() && command == "quit"; }
  WARPSTOP_EVENT("output", command, more, origin)
};

struct Progress {
  std::string task;
  uint64_t done = 0, total = 0;
  WARPSTOP_EVENT("progress", task, done, total)
};

struct Notice {
  std::string message;
  Flag undebugged;                     ///< something that was wanted runs without the debugger
  Flag faulted;                        ///< a launch that was not debugged has faulted
  std::optional<Kernel> rejected;      ///< a launch that the driver has refused to start
  std::optional<Place> launched_from;  ///< of that launch, or of the one that has faulted
  WARPSTOP_EVENT("notice", message, undebugged, faulted, rejected, launched_from)
};

struct Unbound {
  uint32_t number = 0;
  std::string location, reason;
  std::vector<std::string> near;
  WARPSTOP_MEMBERS(number, location, reason, near)
};

struct Exited {
  std::optional<int> status;
  std::vector<Unbound> unbound;
  std::optional<IgnoreCounts> ignore;  ///< those that are left
  LaunchCounts summary;
  Flag shows_summary;
  std::optional<int> pid, signal;  ///< only the CLI that started the program knows these
  WARPSTOP_EVENT("exited", status, unbound, ignore, summary, shows_summary, pid, signal)
};

using Event = OneOf<Notice, Stopped, Held, Resumed, LaunchEnded, BreakpointChanged, Numbered, Output, Verified, Raced,
                    Progress, Exited, Printed, Assigned>;

/// Whether a request is of that action, and an event of that change.
bool is(const Request& request, Action action);
bool is(const Event& event, BreakpointChange change);

}  // namespace warpstop::api
