#pragma once

#include "runtime/control/motion.h"
#include "runtime/control/mover.h"
#include "runtime/control/saved_stop.h"

namespace warpstop::control {

/// Takes a launch from one stop that the user sees to the next, and picks the focus there.
class Runner {
 public:
  Runner(Target& target, const RunLeg& run_leg);

  /// Each gives the next stop, or none if the launch is over.
  std::optional<StopReport> perform(const Motion& motion);
  /// As a continue, but it stops for `reason` as soon as a thread has entered the kernel.
  std::optional<StopReport> enter(StopReport::Reason reason);
  /// Begins where a snapshot was made.
  std::optional<StopReport> open(const SavedStop& saved);

  /// The thread that the last motion was stepping, if it exited.
  std::optional<ThreadId> exited() const { return exited_; }

 private:
  void leave_stop(bool paused);
  std::optional<StopReport> come_to(std::optional<StopReport> stop);
  StopReport go_back(const Motion& motion);
  std::optional<StopReport> run_to_entry(StopReport::Reason reason);
  std::optional<StopReport> run_on();
  std::optional<StopReport> step(const Motion& motion);
  std::optional<StopReport> after_exit(const Pause& pause);
  StopReport stop_for(StopReport::Reason reason, const Pause& pause);

  Target& target_;
  RunLeg run_leg_;
  Mover mover_;
  std::optional<ThreadId> exited_;
  std::optional<StopReport> present_;  ///< the stop that the launch is at; none before its first
};

}  // namespace warpstop::control
