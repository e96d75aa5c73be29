// The life of a debugged launch, which is one task from its start to its end.

#include <algorithm>

#include "runtime/control/breakpoint_traps.h"
#include "runtime/control/debugger.h"
#include "runtime/control/runner.h"
#include "runtime/control/stepper.h"
#include "runtime/symbols/names.h"
#include "support/text.h"

namespace warpstop::control {
namespace {

/// Undoes a temporary change, however its scope is left.
struct OnLeaving {
  std::function<void()> action;
  ~OnLeaving() { action(); }
};

}  // namespace

bool Debugger::debug(const device::Launch& launch, bool always) {
  const uint64_t turn = turns_taken_++;
  const OnLeaving end_turn{[this] { ++turns_ended_; }};
  scheduler_.wait_until([&] { return turns_ended_ == turn; });
  return abandoned() || debug_in_turn(launch, always);
}

bool Debugger::debug_in_turn(const device::Launch& launch, bool always) {
  std::optional<Target> target;
  try {
    const std::shared_ptr<Module> module = module_of(launch);
    if (!always && !wants(module->id(), launch.kernel)) return false;
    if (settings_.verify) return verify(launch, *module, *settings_.verify);
    target.emplace(launch, module, launches_);
    if (module->reach.try_emplace(launch.kernel, target->execution().sections()).second) observer_.interest_changed();
    if (!always && !wants(module->id(), launch.kernel)) return false;

    const device::Device::Description device = launch.device->describe();
    if (std::ranges::count(devices_, device.ordinal, &device::Device::Description::ordinal) == 0)
      devices_.push_back(device);
    ++launches_;
    target_ = &*target;
    const OnLeaving forget{[this] {
      target_ = nullptr;
      traps_.reset();
      stop_.reset();
      motion_.reset();
      if (std::exchange(detached_, false)) interrupt_ = false;
    }};
    return drive(*target);
  } catch (const std::exception& failure) {
    // Once any of it has run, running the original as well would change the result.
    const bool started = target && target->execution().started();
    if (started)
      observer_.launch_ended(*target, {LaunchEnd::Outcome::kFaulted, {}, device::Fault("{}", failure.what())});
    if (!started) refuse(launch, failure.what());
    return started;
  }
}

void Debugger::refuse(const device::Launch& launch, std::string_view reason) {
  const std::string name = printable(symbols::FunctionName::of(launch.kernel).qualified);
  const std::string message = fmt::format("{} runs untouched: {}", name, reason);
  if (said_.insert(message).second) observer_.notice(message);
}

bool Debugger::verify(const device::Launch& launch, Module& module, const preempt::VerifyRequest& request) {
  try {
    observer_.verified(launch, module, preempt::verify(launch, request));
  } catch (const std::exception& failure) {
    // There is no telling how much of the launch has run, so the original must not run on top of it.
    preempt::VerifyReport report{preempt::VerifyReport::Verdict::kDifferent, failure.what()};
    observer_.verified(launch, module, report);
  }
  return true;
}

bool Debugger::drive(Target& target) {
  Runner runner(target, [this](const Leg& leg) { return run_leg(leg); });
  std::optional<Motion> motion = Motion{};
  while (motion) {
    std::optional<StopReport> report;
    try {
      const bool stops_at_entry = !target.execution().started() && (interrupt_ || settings_.break_on_launch);
      report = stops_at_entry ? runner.enter(interrupt_ ? StopReport::Reason::kInterrupt : StopReport::Reason::kLaunch)
                              : runner.perform(*motion);
    } catch (const device::Fault& fault) {
      observer_.launch_ended(target, {LaunchEnd::Outcome::kFaulted, {}, fault});
      return true;
    } catch (const std::exception& failure) {
      if (!target.execution().started()) throw;
      target.set_focus(target.nearest_live_thread().value_or(target.focus()));
      report = StopReport{.reason = StopReport::Reason::kError, .error = failure.what()};
    }
    motion = report ? wait_in_stop(target, std::move(*report)) : std::nullopt;
  }
  observer_.launch_ended(target, abandoned() ? LaunchEnd{LaunchEnd::Outcome::kKilled}
                                             : LaunchEnd{LaunchEnd::Outcome::kFinished, runner.exited()});
  return true;
}

const BreakpointTraps& Debugger::breakpoint_traps() {
  if (!traps_) {
    traps_ = std::make_shared<BreakpointTraps>(breakpoints_, *target_, history_,
                                               [this](const BreakpointNews& news) { tell(news); });
  }
  return *traps_;
}

Pause Debugger::run_leg(const Leg& leg) {
  // Short legs may never poll, and a step can be made of endlessly many.
  scheduler_.yield();
  if (abandoned()) return {.launch_over = true};
  if (leg.interruptible && interrupt_ && target_->execution().started()) return {.interrupted = true};

  preempt::Plan plan{breakpoint_traps().traps(), leg.filter, leg.only};
  const size_t first_own = plan.traps.size();
  for (const cubin::CodeAddress address : leg.traps) plan.traps.push_back({.address = address, .filtered = true});

  const std::shared_ptr<const BreakpointTraps> traps = traps_;
  const preempt::Outcome outcome = target_->execution().run(plan, [&] {
    scheduler_.yield();
    return (leg.interruptible && interrupt_) || abandoned() || traps_ != traps;
  });
  if (outcome.finished || abandoned()) return {.launch_over = true};

  Pause pause{.interrupted = leg.interruptible && interrupt_, .hits = traps->judge(outcome.hits, breakpoints_)};
  for (const preempt::Hit& hit : outcome.hits) {
    if (hit.trap >= first_own) pause.arrived.push_back(hit.thread);
  }
  return pause;
}

std::optional<Motion> Debugger::wait_in_stop(Target& target, StopReport report) {
  for (const BreakpointHit& hit : report.hits) {
    if (hit.temporary && hit.error.empty()) breakpoints_.erase(hit.number);
  }
  report.interrupted = std::exchange(interrupt_, false);
  changed();
  if (abandoned()) return std::nullopt;
  if (std::exchange(detached_, false)) return Motion{};
  observer_.stopped(target, stop_.emplace(std::move(report)));
  scheduler_.wait_until([this] { return !stop_; });
  traps_.reset();  // a `$name` in a condition may have a new value
  return std::exchange(motion_, std::nullopt);
}

Target& Debugger::stopped_target() {
  if (stop_) return *target_;
  if (target_ != nullptr && !abandoned())
    throw Error("The kernel is running. Stop it first, with \"interrupt\" or Ctrl-C.");
  throw Error("No kernel is stopped.");
}

void Debugger::resume(const Motion& motion) {
  check_motion(motion, stopped_target());
  motion_ = motion;
  stop_.reset();
  observer_.resumed(*target_);
}

void Debugger::interrupt() {
  interrupt_ = true;
  observer_.interest_changed();  // first, so that the notice is true when it is read
  if (target_ == nullptr) {
    observer_.notice(
        "No interruptible kernel is running, so the next launch will stop at its start. To interrupt a kernel that "
        "holds no breakpoint, give \"set kernels NAME\" before it is launched. Interrupt again for the prompt.");
  }
}

void Debugger::detach() {
  breakpoints_.clear();
  settings_ = {};
  // A step that is under way is interrupted, and goes on as a continue.
  interrupt_ = detached_ = target_ != nullptr && !stop_;
  changed();
  if (stop_) resume({});
}

void Debugger::abandon() {
  abandoned_before_ = UINT64_MAX;
  interrupt_ = false;
  motion_.reset();
  stop_.reset();
}

}  // namespace warpstop::control
