#pragma once

#include <optional>
#include <set>
#include <string>

#include "runtime/control/motion.h"
#include "runtime/control/reports.h"
#include "runtime/control/scheduler.h"

namespace warpstop::control {

struct Settings {
  bool break_on_launch = false;
  std::vector<std::string> kernels;  ///< patterns: these are interruptible even with no breakpoint
  std::optional<preempt::VerifyRequest> verify;
};

/// Modules, breakpoints, and the launch that is being debugged. Only the scheduler's tasks use it.
class Debugger {
 public:
  Debugger(Scheduler& scheduler, Observer& observer) : scheduler_(scheduler), observer_(observer) {}

  const Modules& modules() const { return modules_; }
  void add_module(ModuleId id, CubinSource source);
  void remove_module(ModuleId id);

  const Breakpoints& breakpoints() const { return breakpoints_; }
  /// Numbers a breakpoint, and binds it in every module that is or will be loaded.
  const Breakpoint& add_breakpoint(Breakpoint breakpoint);
  /// Both throw an Error if there is no such breakpoint. A kernel that is running takes the change at once.
  void change_breakpoint(uint32_t number, const std::function<void(Breakpoint&)>& change);
  void delete_breakpoint(uint32_t number);
  const Breakpoint& breakpoint(uint32_t number) const;
  /// The number of the breakpoint that was added last; 0 if none was.
  uint32_t last_breakpoint() const { return last_breakpoint_; }

  const Settings& settings() const { return settings_; }
  void change_settings(const std::function<void(Settings&)>& change);

  /// Whether any launch, and whether a launch of this kernel, could need debug().
  bool armed() const;
  bool wants(ModuleId module, std::string_view kernel);
  /// Runs a launch to its end, through all its stops. False if nothing of it has run.
  bool debug(const device::Launch& launch);

  /// The launch that is being debugged, stopped or not; null if there is none.
  Target* target() { return target_; }
  bool is_stopped() const { return stop_.has_value(); }
  /// Both throw an Error that says why if nothing is stopped.
  Target& stopped_target();
  const StopReport& stop_report();

  /// Lets the stopped launch go on, and returns at once. Throws an Error if the motion makes no sense there.
  void resume(const Motion& motion);
  /// Stops the debugged launch, or else the next launch of any kernel.
  void interrupt();
  bool interrupt_pending() const { return interrupt_; }
  /// Forgets breakpoints and settings, and lets a stopped launch go on.
  void detach();
  /// Gives up the launch that is being debugged, and those that wait for their turn.
  void abandon();
  void program_exited();

 private:
  friend class Runner;

  std::shared_ptr<Module> module_of(const device::Launch& launch);
  void bind(Breakpoint& breakpoint, Module& module, bool announce);
  bool selected(std::string_view kernel) const;
  bool has_breakpoint_in(Module& module, std::string_view kernel) const;
  void changed();
  bool debug_in_turn(const device::Launch& launch);
  bool verify(const device::Launch& launch, Module& module);
  bool drive(Target& target);
  std::optional<Motion> wait_in_stop(Target& target, StopReport report);
  /// Programs launch a kernel thousands of times: what is said of it is said once.
  bool first_time(const std::string& message) { return said_.insert(message).second; }

  Scheduler& scheduler_;
  Observer& observer_;
  Modules modules_;
  Breakpoints breakpoints_;
  Settings settings_;
  uint32_t last_breakpoint_ = 0;
  uint64_t revision_ = 0;  ///< of the breakpoints
  std::set<std::string> said_;

  uint64_t turns_taken_ = 0, turns_ended_ = 0, abandoned_before_ = 0;
  uint64_t launches_ = 0;
  Target* target_ = nullptr;
  std::optional<StopReport> stop_;
  std::optional<Motion> motion_;  ///< asked for, and not begun
  bool interrupt_ = false;
};

}  // namespace warpstop::control
