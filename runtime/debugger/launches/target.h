#pragma once

#include <memory>
#include <optional>
#include <set>

#include "runtime/api/breakpoints.h"
#include "runtime/debugger/modules.h"
#include "runtime/device/launch_order.h"
#include "runtime/host/launch_origin.h"
#include "runtime/preempt/execution.h"
#include "runtime/symbols/unwind.h"

namespace warpstop::debugger {

class Timeline;

/// A debugged launch, and where the user is looking in it. During a stop the focus is a saved thread that is alive.
class Target {
 public:
  /// Throws Refusal if the kernel cannot be preempted.
  Target(device::Launch launch, std::shared_ptr<Module> module, uint64_t number, const preempt::Options& options);
  ~Target();

  preempt::Execution& execution() { return execution_; }
  const device::Launch& launch() const { return execution_.launch(); }
  rewrite::KernelCode code() const { return execution_.code(); }
  /// What a command changes in it, the kernel resumes with.
  state::Stop& stop() { return execution_.stop(); }
  /// Its earlier stops. Commands reach device memory through it, so that going back undoes their writes too.
  Timeline& timeline() { return *timeline_; }
  Module& module() { return *module_; }
  const std::shared_ptr<Module>& shared_module() const { return module_; }
  const symbols::Symbols& symbols() { return module_->symbols(); }
  /// Debugged launches are numbered from 0, as `cuda kernel` shows them.
  uint64_t number() const { return number_; }
  void set_number(uint64_t number) { number_ = number; }
  /// The simulator counts as device 0.
  uint32_t device_number() const { return launch().device->describe().ordinal.value_or(0); }

  ThreadId focus() const { return focus_; }
  /// Null once the thread has exited.
  const state::Thread* focus_thread() { return stop().find_thread(focus_); }
  /// `frame` is the one that the thread is said to be in: inlined calls that it is only about to enter lie inside it.
  void set_focus(ThreadId thread, size_t frame = 0);
  /// For a user's choice of thread, after which every thread's frames are numbered as before.
  void move_focus(ThreadId thread);
  /// That frame for any live thread: those at the same instruction share it.
  size_t stop_frame(ThreadId thread);
  size_t stop_frame() { return stop_frame(focus_); }
  /// The first live thread from the focus on, wrapping round; none if no block is saved.
  std::optional<ThreadId> nearest_live_thread();

  /// Of the focus thread. It is unwound anew each time, since commands change registers.
  symbols::Backtrace backtrace();
  /// How many frames there are from stop_frame() outwards.
  size_t depth();
  /// An index into backtrace().frames. Each stop and each change of focus sets it to stop_frame().
  size_t selected_frame() const { return selected_frame_; }
  void select_frame(size_t index) { selected_frame_ = index; }
  /// The selected frame.
  symbols::Frame frame();

  /// What its last stop has caught, unless `skip` or `redirect` has dealt with it.
  std::set<api::CatchKind> unremedied;
  Seconds stay_in_stream{};                  ///< for how long it ran before the debugger took it over
  std::optional<device::LaunchOrder> order;  ///< known for a launch that was handed over in its stream
  host::OriginRef origin;                    ///< null if no program has made it

 private:
  preempt::Execution execution_;
  std::unique_ptr<Timeline> timeline_;
  std::shared_ptr<Module> module_;
  uint64_t number_;
  ThreadId focus_;
  cubin::CodeAddress stop_pc_;
  size_t stop_frame_ = 0, selected_frame_ = 0;
};

}  // namespace warpstop::debugger
