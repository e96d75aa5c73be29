// Which of the debugged launches has its device, which has the focus, and what the user does to them.

#include <algorithm>

#include "runtime/control/debugger.h"
#include "runtime/control/stepper.h"
#include "runtime/control/timeline.h"
#include "runtime/preempt/cache.h"

namespace warpstop::control {

bool Debugger::has_turn(const Run& run) const { return *std::ranges::find(runs_, run.device, &Run::device) == &run; }

void Debugger::wait_for_turn(Run& run) {
  scheduler_.wait_until([&] { return has_turn(run); });
  run.running_since = std::chrono::steady_clock::now();
}

/// A launch that runs on and on may be waiting for one that waits for its turn. So it leaves the device for a while.
bool Debugger::overstays(const Run& run) const {
  constexpr std::chrono::milliseconds kLongestTurn{250};
  return std::ranges::count(runs_, run.device, &Run::device) > 1 &&
         std::chrono::steady_clock::now() - run.running_since > kLongestTurn;
}

void Debugger::give_memory_back(const std::shared_ptr<device::Device>& device) {
  ++memory_given_back_;
  const auto is_there = [&](const Run* run) { return run->device == device.get() && run->on_device; };
  scheduler_.wait_until([&] { return std::ranges::none_of(runs_, is_there); });
  for (Target* target : targets()) {
    const bool has_history = target->launch().device == device && target->timeline().used() > 0;
    if (has_history) target->timeline().forget("the program needed the GPU memory that it took");
  }
  if (cache_) cache_->give_back(device);
}

/// A step must end in the launch in which it began.
bool Debugger::focus_is_free() const {
  return shown_ == nullptr && std::ranges::none_of(runs_, [&](Run* run) { return run->stepping && has_turn(*run); });
}

std::vector<Target*> Debugger::targets() {
  std::vector<Target*> all;
  for (const Run* run : runs_) {
    if (run->target != nullptr) all.push_back(run->target);
  }
  std::ranges::sort(all, {}, &Target::number);
  return all;
}

Target* Debugger::target() {
  if (shown_ != nullptr) return shown_->target;
  const auto debugged = std::ranges::find_if(runs_, &Run::target);
  return debugged != runs_.end() ? (*debugged)->target : nullptr;
}

bool Debugger::is_stopped(const Target& target) const {
  return std::ranges::any_of(runs_, [&](const Run* run) { return run->target == &target && run->stop; });
}

void Debugger::focus_on(const Target& target) {
  ensure(is_stopped() && is_stopped(target), "the focus moves only from one stop to another");
  shown_ = *std::ranges::find(runs_, &target, &Run::target);
}

Target& Debugger::stopped_target() {
  if (shown_ != nullptr) return *shown_->target;
  if (std::ranges::any_of(runs_, [&](const Run* run) { return run->target != nullptr && !abandoned(*run); }))
    throw Error("The kernel is running. Stop it first, with \"interrupt\" or Ctrl-C.");
  throw Error("No kernel is stopped.");
}

const std::optional<StopReport>& Debugger::stop_report() const {
  static const std::optional<StopReport> none;
  return shown_ != nullptr ? shown_->stop : none;
}

void Debugger::resume(const Motion& motion) {
  check_motion(motion, stopped_target());
  resume(*shown_, motion);
}

void Debugger::resume(Run& run, const Motion& motion) {
  run.motion = motion;
  run.stepping = motion.kind != Motion::Kind::kContinue;
  run.stop.reset();
  if (shown_ != &run) return;
  shown_ = nullptr;
  observer_.resumed(*run.target);
}

void Debugger::interrupt() {
  interrupt_ = true;
  observer_.interest_changed();  // first, so that the notice is true when it is read
  if (target() == nullptr) {
    observer_.notice(
        "No interruptible kernel is running, so the next launch will stop at its start. To interrupt a kernel that "
        "holds no breakpoint, give \"set kernels NAME\" before it is launched. Interrupt again for the prompt.");
  }
}

void Debugger::detach() {
  breakpoints_.clear();
  settings_ = {};
  interrupt_ = false;
  changed();
  for (Run* run : runs_) {
    // A step that is under way is interrupted, and goes on as a continue.
    run->unattended = true;
    run->interrupt = run->detached = run->target != nullptr && !run->stop;
    if (run->stop) resume(*run, {});
  }
}

void Debugger::abandon() {
  abandoned_before_ = UINT64_MAX;
  interrupt_ = false;
  shown_ = nullptr;
  for (Run* run : runs_) {
    run->motion.reset();
    run->stop.reset();
  }
}

}  // namespace warpstop::control
