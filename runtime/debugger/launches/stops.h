#pragma once

#include "runtime/debugger/launches/queue.h"
#include "runtime/debugger/launches/reports.h"
#include "runtime/debugger/reporter.h"
#include "runtime/debugger/stepping/motion.h"

namespace warpstop::debugger {

/// What a debugged launch's task and the user's requests have to tell each other.
struct LaunchControl {
  QueuedLaunch& queued;
  Target& target;
  std::optional<StopReport> stop;
  std::optional<Motion> motion;  ///< asked for, and not begun
  bool stepping = false;
  bool interrupt = false;
  bool detached = false;    ///< its interrupt must not show as a stop
  bool unattended = false;  ///< since a detach, so nothing may stop it by default
};

/// The launches that are being debugged. One stop at a time is in focus, and "the" stop below is that one. The others
/// are shown when it has been continued.
class Stops {
 public:
  Stops(LaunchQueue& queue, Reporter& reporter) : queue_(queue), reporter_(reporter) {}

  /// In the order in which they were added.
  const std::list<LaunchControl*>& launches() const { return launches_; }
  void add(LaunchControl& launch) { launches_.push_back(&launch); }
  void remove(LaunchControl& launch);

  bool is_stopped() const { return shown_ != nullptr; }
  /// Throws a Failure that says why if nothing is stopped.
  LaunchControl& stopped();
  /// The one that is stopped and in focus, else one that runs; null if there is none.
  Target* current();
  bool focus_is_free() const;
  void focus_on(LaunchControl& launch) { shown_ = &launch; }

  /// Lets a stopped launch go on, and returns at once.
  void resume(LaunchControl& launch, const Motion& motion);
  /// Ends the launch in focus where it has stopped. The program takes it for finished.
  void cut_short();
  /// Stops the debugged launches, or else the next launch of any kernel.
  void set_interrupt(bool pending);
  bool interrupt_pending() const { return interrupt_; }
  /// Whether the last interrupt has led to a stop, and has not been called off since.
  bool interrupt_was_shown() const { return interrupt_shown_; }
  /// A launch has stopped, so a pending interrupt is for those that still run.
  void pass_interrupt_on();
  void detach();
  void abandon();

 private:
  LaunchQueue& queue_;
  Reporter& reporter_;
  std::list<LaunchControl*> launches_;
  LaunchControl* shown_ = nullptr;
  bool interrupt_ = false, interrupt_shown_ = false;
};

}  // namespace warpstop::debugger
