#pragma once

#include <optional>
#include <set>
#include <string>

#include "runtime/control/motion.h"
#include "runtime/control/mover.h"
#include "runtime/control/scheduler.h"
#include "runtime/expression/value.h"

namespace warpstop::control {

class BreakpointTraps;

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

  /// What `$1` and `$name` stand for, in commands and in conditions.
  expression::History& history() { return history_; }

  /// Whether any launch, and whether a launch of this kernel, could need debug().
  bool armed() const;
  bool wants(ModuleId module, std::string_view kernel);
  /// Runs a launch to its end, through all its stops. False if nothing of it has run.
  /// With `always`, it is debugged even if wants() says no.
  bool debug(const device::Launch& launch, bool always);

  /// Those on which a launch has been debugged.
  const std::vector<device::Device::Description>& devices() const { return devices_; }
  /// The launch that is being debugged, stopped or not; null if there is none.
  Target* target() { return target_; }
  bool is_stopped() const { return stop_.has_value(); }
  /// Throws an Error that says why if nothing is stopped.
  Target& stopped_target();
  /// Why it stopped; none if nothing is stopped.
  const std::optional<StopReport>& stop_report() const { return stop_; }

  /// Lets the stopped launch go on, and returns at once. Throws an Error if the motion makes no sense there.
  void resume(const Motion& motion);
  /// Stops the debugged launch, or else the next launch of any kernel.
  void interrupt();
  bool interrupt_pending() const { return interrupt_; }
  /// Forgets breakpoints and settings, and lets a stopped launch go on.
  void detach();
  /// Gives up the launch that is being debugged, and all others until the program has exited.
  void abandon();
  /// Forgets what held for one run of the program only.
  void program_exited();

 private:
  std::shared_ptr<Module> module_of(const device::Launch& launch);
  void bind(Breakpoint& breakpoint, Module& module, bool announce);
  bool selected(std::string_view kernel) const;
  bool has_breakpoint_in(Module& module, std::string_view kernel) const;
  void changed();
  bool debug_in_turn(const device::Launch& launch, bool always);
  bool verify(const device::Launch& launch, Module& module, const preempt::VerifyRequest& request);
  bool drive(Target& target);
  Pause run_leg(const Leg& leg);
  const BreakpointTraps& breakpoint_traps();
  bool abandoned() const { return turns_ended_ < abandoned_before_; }
  void refuse(const device::Launch& launch, std::string_view reason);
  void tell(const BreakpointNews& news);
  std::optional<Motion> wait_in_stop(Target& target, StopReport report);

  Scheduler& scheduler_;
  Observer& observer_;
  Modules modules_;
  Breakpoints breakpoints_;
  Settings settings_;
  uint32_t last_breakpoint_ = 0;
  expression::History history_;
  std::set<std::string> said_;  ///< programs launch a kernel thousands of times: what is said of it is said once
  ModuleId next_own_module_ = ModuleId{1} << 63;

  uint64_t turns_taken_ = 0, turns_ended_ = 0, abandoned_before_ = 0;
  uint64_t launches_ = 0;
  std::vector<device::Device::Description> devices_;
  Target* target_ = nullptr;
  std::shared_ptr<const BreakpointTraps> traps_;  ///< of the target; null when they must be made anew
  std::optional<StopReport> stop_;
  std::optional<Motion> motion_;  ///< asked for, and not begun
  bool interrupt_ = false;
  bool detached_ = false;  ///< the interrupt is that of a detach, and must not show as a stop
};

}  // namespace warpstop::control
