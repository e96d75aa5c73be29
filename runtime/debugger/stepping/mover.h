#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/debugger/launches/reports.h"

namespace warpstop::debugger {

/// Sorted, and each one an address that can hold a trap.
using Addresses = std::vector<cubin::CodeAddress>;

/// One run of a launch: with the breakpoints, and with filtered traps at some more addresses.
struct RunPlan {
  std::span<const cubin::CodeAddress> traps;
  preempt::ThreadFilter filter;
  std::optional<preempt::Selection> only;
  bool interruptible = true;
};

/// How a run ended. If nothing is set, the launch paused for a reason that is none of the user's business.
struct RunResult {
  bool launch_over = false;  ///< it has finished, or is being given up
  bool interrupted = false;
  std::vector<BreakpointHit> hits;
  std::vector<ThreadId> arrived;  ///< at the plan's own traps, in order
};

using RunOnDevice = std::function<RunResult(const RunPlan&)>;

/// Moves the focus thread to one of a set of addresses. Only its warp runs, unless it waits for others.
class Mover {
 public:
  Mover(Target& target, RunOnDevice run_on_device);

  /// True once the thread is at one of the addresses. False if something else came first: a breakpoint or an interrupt,
  /// which last_result() then tells, or the thread's exit.
  bool move_to(const Addresses& wanted);
  const RunResult& last_result() const { return result_; }

  /// Each list of traps costs a rewrite of the kernel, so steps keep to these two where they can.
  const Addresses& instructions();
  const Addresses& line_starts();

 private:
  const Addresses& those(std::optional<Addresses>& known, bool (*wanted)(const cubin::Cubin&, cubin::CodeAddress));
  bool run(const RunPlan& plan);
  bool run_with_others(const Addresses& traps, bool only_cluster);
  bool run(const Addresses& traps, LaneMask lanes, uint32_t warps);
  bool cross_barrier(const Addresses& traps);
  bool focus_arrived_in(const Addresses& wanted);
  uint32_t focus_warp() const { return 1U << target_.focus().warp(); }
  uint32_t live_warps();
  uint32_t warps_at_barrier();

  Target& target_;
  RunOnDevice run_on_device_;
  RunResult result_;
  std::optional<Addresses> instructions_, line_starts_, exits_, spins_;
};

}  // namespace warpstop::debugger
