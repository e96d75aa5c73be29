#pragma once

#include <chrono>
#include <list>
#include <optional>
#include <set>
#include <string>

#include "runtime/control/motion.h"
#include "runtime/control/mover.h"
#include "runtime/control/scheduler.h"
#include "runtime/expression/value.h"
#include "runtime/symbols/sources.h"

namespace warpstop::control {

class BreakpointTraps;
class Catcher;
struct SavedStop;

/// Takes a launch in place of the debugger, and gives false if nothing of it has run. The stop is null unless the
/// launch comes from a snapshot.
using Examiner = std::function<bool(const device::Launch&, Module&, const SavedStop*)>;

struct Settings {
  static constexpr std::chrono::milliseconds kSliceUnderTimeLimit{100};

  bool break_on_launch = false;
  bool catch_assert = true;          ///< in the kernels that are debugged anyway
  std::vector<std::string> kernels;  ///< patterns: these are interruptible even with no breakpoint
  std::optional<preempt::VerifyRequest> verify;
  Examiner examiner;                    ///< it gets the launches that `kernels` names, or all
  uint64_t history_budget = 512 << 20;  ///< for each launch's Timeline
  /// Zero is off. With none, launches are sliced only where a device has a time limit, and none is debugged for it.
  std::optional<std::chrono::milliseconds> slice;

  bool asks_for_slices() const { return slice && slice->count() > 0; }
  std::chrono::milliseconds slice_on(const device::Device::Description& device) const {
    return slice.value_or(device.time_limit ? kSliceUnderTimeLimit : std::chrono::milliseconds());
  }
};

/// Modules, breakpoints, and the launches that are being debugged. Only the scheduler's tasks use it.
///
/// The launches of one device take turns, and those of different devices run and stop independently. One stop at a
/// time is in focus, and "the" stop below is that one. The others are shown when it has been continued.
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
  /// The next breakpoint gets at least this number, so that a client can give it the same one in several processes.
  void number_from(uint32_t least) { least_breakpoint_ = least; }

  const Settings& settings() const { return settings_; }
  void change_settings(const std::function<void(Settings&)>& change);

  /// What `$1` and `$name` stand for, in commands and in conditions.
  expression::History& history() { return history_; }
  symbols::Sources& sources() { return *sources_; }

  Catcher& catcher();

  /// Whether any launch, and whether a launch of this kernel, could need debug().
  bool armed() const;
  bool wants(ModuleId module, std::string_view kernel);
  /// Runs a launch to its end, through all its stops. False if nothing of it has run.
  /// With `always`, it is debugged even if wants() says no. `on_start` is called once the result can only be true,
  /// unless the launch is verified or ends first.
  bool debug(const device::Launch& launch, bool always, std::function<void()> on_start = {});
  /// The next launch comes from a snapshot.
  void begin_at(std::shared_ptr<const SavedStop> saved) { next_saved_ = std::move(saved); }
  /// Says, once, that a kernel runs untouched, and why.
  void refuse(std::string_view kernel, std::string_view reason);

  /// Has a device's launches leave it, and frees what the debugger holds there, history included. No launch runs again
  /// until each call of this has been followed by one of the next.
  void give_memory_back(const std::shared_ptr<device::Device>& device);
  void may_take_memory() { --memory_given_back_; }

  /// Those on which a launch has been debugged.
  const std::vector<device::Device::Description>& devices() const { return devices_; }
  /// The launches that are being debugged, stopped or not, by number.
  std::vector<Target*> targets();
  /// The one that is stopped and in focus, else one that runs; null if there is none.
  Target* target();
  bool is_stopped() const { return shown_ != nullptr; }
  /// Whether a launch is stopped, in focus or not.
  bool is_stopped(const Target& target) const;
  /// Moves the focus to another launch, which must be stopped.
  void focus_on(const Target& target);
  /// Throws an Error that says why if nothing is stopped.
  Target& stopped_target();
  /// Why it stopped; none if nothing is stopped.
  const std::optional<StopReport>& stop_report() const;

  /// Lets the stopped launch go on, and returns at once. Throws an Error if the motion makes no sense there.
  void resume(const Motion& motion);
  /// Stops the debugged launches, or else the next launch of any kernel.
  void interrupt();
  bool interrupt_pending() const { return interrupt_; }
  /// Forgets breakpoints and settings, and lets stopped launches go on.
  void detach();
  /// Gives up the launches that are being debugged, and all others until the program has exited.
  void abandon();
  /// Forgets what held for one run of the program only.
  void program_exited();

 private:
  /// A launch that debug() has been given.
  struct Run {
    uint64_t ticket = 0;  ///< in order of arrival
    const device::Device* device = nullptr;
    std::function<void()> on_start;
    std::shared_ptr<const SavedStop> saved;        ///< until it has begun there
    Target* target = nullptr;                      ///< null until it is known to be debugged
    std::shared_ptr<const BreakpointTraps> traps;  ///< null when they must be made anew
    std::optional<StopReport> stop;
    std::optional<Motion> motion;  ///< asked for, and not begun
    std::chrono::steady_clock::time_point running_since;
    bool on_device = false;
    bool stepping = false;
    bool interrupt = false;
    bool detached = false;    ///< its interrupt must not show as a stop
    bool unattended = false;  ///< since a detach, so nothing may stop it by default
  };

  std::shared_ptr<Module> module_of(const device::Launch& launch);
  void bind(Breakpoint& breakpoint, Module& module, bool announce);
  bool selected(std::string_view kernel) const;
  bool has_breakpoint_in(Module& module, std::string_view kernel) const;
  void changed();
  void tell(const BreakpointNews& news);
  bool wants_verified(const Module& module, std::string_view kernel) const;

  bool debug_in_turn(Run& run, const device::Launch& launch, bool always);
  bool verify(const device::Launch& launch, Module& module, preempt::VerifyRequest request);
  bool examine(const Run& run, const device::Launch& launch, Module& module);
  bool drive(Run& run);
  void lose(Target& target, const device::Fault& fault);
  void report_if_stuck(Run& run, std::chrono::steady_clock::duration waited);
  Pause run_leg(Run& run, const Leg& leg);
  const BreakpointTraps& breakpoint_traps(Run& run);
  std::optional<Motion> wait_in_stop(Run& run, StopReport report);
  void resume(Run& run, const Motion& motion);
  bool abandoned(const Run& run) const { return run.ticket < abandoned_before_; }
  bool interrupted(const Run& run) const { return interrupt_ || run.interrupt; }

  bool has_turn(const Run& run) const;
  void wait_for_turn(Run& run);
  bool overstays(const Run& run) const;
  bool focus_is_free() const;

  Scheduler& scheduler_;
  Observer& observer_;
  Modules modules_;
  Breakpoints breakpoints_;
  Settings settings_;
  uint32_t last_breakpoint_ = 0, least_breakpoint_ = 0;
  expression::History history_;
  std::shared_ptr<symbols::Sources> sources_ = std::make_shared<symbols::Sources>();
  std::shared_ptr<Catcher> catcher_;
  std::set<std::string> said_;  ///< programs launch a kernel thousands of times: what is said of it is said once
  ModuleId next_own_module_ = ModuleId{1} << 63;

  uint64_t tickets_ = 0, abandoned_before_ = 0;
  uint64_t launches_ = 0;
  std::vector<device::Device::Description> devices_;
  std::shared_ptr<const SavedStop> next_saved_;
  std::list<Run*> runs_;  ///< the first for each device has its turn
  Run* shown_ = nullptr;  ///< the stop in focus
  bool interrupt_ = false;
  unsigned memory_given_back_ = 0;
  std::shared_ptr<preempt::Cache> cache_;  ///< made by the first launch
  std::map<std::pair<ModuleId, std::string>, uint32_t> times_verified_;
};

}  // namespace warpstop::control
