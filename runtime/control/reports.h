#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/control/breakpoint.h"
#include "runtime/control/target.h"
#include "runtime/preempt/verify.h"

namespace warpstop::control {

/// The threads that stopped for one breakpoint.
struct BreakpointHit {
  uint32_t number = 0;
  bool temporary = false;
  uint64_t threads = 0;
  ThreadId thread;    ///< the focus if it is one of them, else the first
  size_t frame = 0;   ///< of that thread: the one that the breakpoint names
  std::string error;  ///< why its condition could not be tested in that thread, if it could not
  std::vector<std::string> commands;
  std::optional<Finding> finding;  ///< in `thread`, for a catchpoint or a watchpoint
  std::vector<ThreadId> caught;    ///< all the threads, for those
  bool from_snapshot = false;      ///< then `number` is that of the session which saved it, and names nothing here
};

struct StopReport {
  enum class Reason : uint8_t {
    kBreakpoint,
    kLaunch,
    kInterrupt,
    kStep,
    kInstruction,
    kFinish,
    kThreadExit,
    kError,
    kSnapshot
  };

  Reason reason = Reason::kStep;
  std::vector<BreakpointHit> hits;              ///< by number. There may be some whatever the reason
  std::optional<ThreadId> exited;               ///< the thread that was being stepped, if it has exited
  std::string error;                            ///< for kError: why the launch could not go on. It is intact
  bool interrupted = false;                     ///< the user asked for a stop, so nothing must resume it for them
  std::shared_ptr<const StopReport> revisited;  ///< after a reverse step: why the launch stopped here the first time
};

struct LaunchEnd {
  enum class Outcome : uint8_t { kFinished, kFaulted, kKilled };

  Outcome outcome = Outcome::kFinished;
  std::optional<ThreadId> exited;  ///< as in a stop
  std::optional<device::Fault> fault;
};

/// News of a breakpoint.
struct BreakpointNews {
  enum class Kind : uint8_t { kBound, kMoved, kOnHost, kUnchecked, kStuck };

  Kind kind = Kind::kBound;
  uint32_t number = 0;
  std::string message;
};

/// Whoever shows the debugger to its users. These are called from tasks, and must not wait.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void stopped(Target& target, const StopReport& report) = 0;
  virtual void resumed(Target& target) = 0;
  virtual void launch_ended(Target& target, const LaunchEnd& end) = 0;
  virtual void verified(const device::Launch& launch, Module& module, const preempt::VerifyReport& report) = 0;
  virtual void breakpoint_news(const BreakpointNews& news) = 0;
  virtual void notice(const std::string& message) = 0;
  /// A notice that something which the user asked to debug or check runs without the debugger.
  virtual void undebugged(const std::string& message) = 0;
  /// Debugger::armed() or Debugger::wants() may now answer differently.
  virtual void interest_changed() = 0;
};

}  // namespace warpstop::control
