// The life of a debugged launch, which is one task from its start to its end.

#include <algorithm>

#include "runtime/control/breakpoint_traps.h"
#include "runtime/control/debugger.h"
#include "runtime/control/runner.h"
#include "runtime/control/stepper.h"
#include "runtime/control/timeline.h"
#include "runtime/preempt/cache.h"
#include "runtime/symbols/names.h"
#include "support/exceptions.h"
#include "support/text.h"

namespace warpstop::control {
namespace {

/// Undoes a temporary change, however its scope is left.
struct OnLeaving {
  std::function<void()> action;
  ~OnLeaving() { action(); }
};

std::string shown_name(std::string_view kernel) { return printable(symbols::FunctionName::of(kernel).qualified); }

}  // namespace

bool Debugger::debug(const device::Launch& launch, bool always, std::function<void()> on_start) {
  Run run{tickets_++, launch.device.get(), std::move(on_start), std::move(next_saved_)};
  runs_.push_back(&run);
  const OnLeaving end_turn{[&] { runs_.remove(&run); }};
  wait_for_turn(run);
  if (!cache_) cache_ = std::make_shared<preempt::Cache>();
  const bool ran = abandoned(run) || debug_in_turn(run, launch, always);
  if (!armed()) cache_->forget(launch.device);
  return ran;
}

bool Debugger::debug_in_turn(Run& run, const device::Launch& launch, bool always) {
  std::optional<Target> target;
  try {
    const std::shared_ptr<Module> module = module_of(launch);
    if (!always && !wants(module->id(), launch.kernel)) return false;
    if (settings_.examiner) return examine(run, launch, *module);
    if (settings_.verify) return verify(launch, *module, *settings_.verify);
    target.emplace(launch, module, launches_, run.saved ? run.saved->options : preempt::Options{.cache = cache_.get()});
    if (module->reach.try_emplace(launch.kernel, target->execution().sections()).second) observer_.interest_changed();
    if (!always && !wants(module->id(), launch.kernel)) return false;

    const device::Device::Description device = launch.device->describe();
    if (std::ranges::count(devices_, device.ordinal, &device::Device::Description::ordinal) == 0)
      devices_.push_back(device);
    ++launches_;
    run.target = &*target;
    const OnLeaving forget{[&] {
      run.target = nullptr;
      run.traps.reset();
      catcher().launch_ended(*target);
      if (shown_ == &run) shown_ = nullptr;
    }};
    return drive(run);
  } catch (const std::exception& failure) {
    // Once any of it has run, running the original as well would change the result.
    const bool started = target && target->execution().started();
    if (started) lose(*target, device::Fault("{}", failure.what()));
    if (!started) refuse(launch.kernel, message_of(failure));
    return started;
  }
}

void Debugger::refuse(std::string_view kernel, std::string_view reason) {
  const std::string message =
      fmt::format("{} runs untouched: {}", kernel.empty() ? "A kernel" : shown_name(kernel), reason);
  if (said_.insert(message).second) observer_.undebugged(message);
}

bool Debugger::verify(const device::Launch& launch, Module& module, preempt::VerifyRequest request) {
  if (++times_verified_[{module.id(), launch.kernel}] == request.launches) observer_.interest_changed();
  request.cache = cache_.get();
  request.remark = [&](const std::string& words) { observer_.notice(shown_name(launch.kernel) + " " + words); };
  try {
    const preempt::VerifyReport report = preempt::verify(launch, request);
    observer_.verified(launch, module, report);
    return report.ran;
  } catch (const std::exception& failure) {
    // There is no telling how much of the launch has run, so the original must not run on top of it.
    preempt::VerifyReport report{preempt::VerifyReport::Verdict::kDifferent, failure.what()};
    observer_.verified(launch, module, report);
  }
  return true;
}

bool Debugger::examine(const Run& run, const device::Launch& launch, Module& module) {
  try {
    return Examiner(settings_.examiner)(launch, module, run.saved.get());
  } catch (const std::exception& failure) {
    // As in verify(), the original must not run on top of it.
    launch.device->fail_program();
    observer_.notice(fmt::format("{} failed: {}", shown_name(launch.kernel), failure.what()));
    return true;
  }
}

bool Debugger::drive(Run& run) {
  Target& target = *run.target;
  Runner runner(target, [&](const Leg& leg) { return run_leg(run, leg); });
  std::optional<Motion> motion = Motion{};
  while (motion) {
    std::optional<StopReport> report;
    try {
      const bool stops_at_entry = !target.execution().started() && (interrupt_ || settings_.break_on_launch);
      target.timeline().set_budget(settings_.history_budget);
      report = run.saved ? runner.open(*std::exchange(run.saved, nullptr))
               : stops_at_entry
                   ? runner.enter(interrupt_ ? StopReport::Reason::kInterrupt : StopReport::Reason::kLaunch)
                   : runner.perform(*motion);
    } catch (const device::Fault& fault) {
      lose(target, fault);
      return true;
    } catch (const std::exception& failure) {
      if (!target.execution().started()) throw;
      target.set_focus(target.nearest_live_thread().value_or(target.focus()));
      report = StopReport{.reason = StopReport::Reason::kError, .error = message_of(failure)};
    }
    motion = report ? wait_in_stop(run, std::move(*report)) : std::nullopt;
  }
  observer_.launch_ended(target, abandoned(run) ? LaunchEnd{LaunchEnd::Outcome::kKilled}
                                                : LaunchEnd{LaunchEnd::Outcome::kFinished, runner.exited()});
  return true;
}

/// The program must not take an unfinished kernel for a finished one, whether or not the GPU saw anything wrong.
void Debugger::lose(Target& target, const device::Fault& fault) {
  target.launch().device->fail_program();
  observer_.launch_ended(target, {LaunchEnd::Outcome::kFaulted, {}, fault});
}

const BreakpointTraps& Debugger::breakpoint_traps(Run& run) {
  if (!run.traps) {
    run.traps = std::make_shared<BreakpointTraps>(breakpoints_, *run.target, history_, catcher(),
                                                  settings_.catch_assert && !run.unattended,
                                                  [this](const BreakpointNews& news) { tell(news); });
  }
  return *run.traps;
}

/// Lanes that the hardware holds at a sync reach no site, and nothing else can make them leave.
void Debugger::report_if_stuck(Run& run, std::chrono::steady_clock::duration waited) {
  if (waited < std::chrono::seconds(3)) return;
  tell({BreakpointNews::Kind::kStuck, 0,
        fmt::format("{} does not leave the GPU. Most likely lanes of one warp wait for each other at different syncs, "
                    "such as __syncwarp() and __syncthreads(). Then only \"kill\" ends it.",
                    shown_name(run.target->launch().kernel))});
}

Pause Debugger::run_leg(Run& run, const Leg& leg) {
  preempt::Execution& execution = run.target->execution();
  // Short legs may never poll, and a step can be made of endlessly many.
  const auto let_others_run = [&] {
    if (run.on_start && execution.started()) std::exchange(run.on_start, nullptr)();
    scheduler_.yield();
  };
  let_others_run();
  if (execution.started() && overstays(run)) {
    runs_.splice(runs_.end(), runs_, std::ranges::find(runs_, &run));
    const auto since = std::chrono::steady_clock::now();
    wait_for_turn(run);
    catcher().clock_of(*run.target).leave_out(std::chrono::steady_clock::now() - since);
  }
  scheduler_.wait_until([&] { return memory_given_back_ == 0; });
  if (abandoned(run)) return {.launch_over = true};
  if (leg.interruptible && interrupted(run) && execution.started()) return {.interrupted = true};

  const device::Device::Description device = execution.launch().device->describe();
  preempt::Plan plan{breakpoint_traps(run).traps(), leg.filter, leg.only, settings_.slice_on(device)};
  const size_t first_own = plan.traps.size();
  plan.traps.reserve(first_own + leg.traps.size());
  for (const cubin::CodeAddress address : leg.traps) plan.traps.push_back({.address = address, .filtered = true});

  const std::shared_ptr<const BreakpointTraps> traps = run.traps;
  traps->catches().prepare();
  std::optional<std::chrono::steady_clock::time_point> asked;
  run.on_device = true;
  const OnLeaving off_device{[&] { run.on_device = false; }};
  const preempt::Outcome outcome = execution.run(plan, [&] {
    let_others_run();
    const bool wanted_back = (leg.interruptible && interrupted(run)) || traps->catches().overdue();
    if (wanted_back && !asked) asked = std::chrono::steady_clock::now();
    if (wanted_back) report_if_stuck(run, std::chrono::steady_clock::now() - *asked);
    return wanted_back || abandoned(run) || run.traps != traps || overstays(run) || memory_given_back_ > 0 ||
           plan.slice != settings_.slice_on(device);
  });
  if (execution.residency().stops_missed > 0) {
    refuse(execution.launch().kernel,
           "the host has no memory for its threads, so it went on where it should have stopped");
  }
  if (outcome.finished || abandoned(run)) return {.launch_over = true};

  Pause pause{.interrupted = leg.interruptible && interrupted(run), .hits = traps->judge(outcome.hits, breakpoints_)};
  for (const preempt::Hit& hit : outcome.hits) {
    if (hit.trap >= first_own) pause.arrived.push_back(hit.thread);
  }
  return pause;
}

std::optional<Motion> Debugger::wait_in_stop(Run& run, StopReport report) {
  for (const BreakpointHit& hit : report.hits) {
    if (hit.temporary && hit.error.empty() && !hit.from_snapshot) breakpoints_.erase(hit.number);
    if (hit.finding && hit.thread == run.target->focus()) run.target->select_frame(hit.finding->frame);
  }
  if (std::exchange(interrupt_, false)) {
    for (Run* each : runs_) each->interrupt = each->target != nullptr && !each->stop;
  }
  report.interrupted = std::exchange(run.interrupt, false);
  run.stepping = false;
  catcher().clock_of(*run.target).reset();
  changed();
  if (abandoned(run)) return std::nullopt;
  if (std::exchange(run.detached, false)) return Motion{};

  run.stop = std::move(report);
  if (!focus_is_free()) {
    observer_.notice(fmt::format("Kernel {0} ({1}) has stopped too. \"cuda kernel {0}\" switches to it.",
                                 run.target->number(), shown_name(run.target->launch().kernel)));
  }
  while (run.stop) {
    scheduler_.wait_until([&] { return !run.stop || focus_is_free(); });
    if (!run.stop) break;
    shown_ = &run;
    observer_.stopped(*run.target, *run.stop);
    if (!run.stop) break;
    for (BreakpointHit& hit : run.stop->hits) hit.commands.clear();  // it is shown again if the focus comes back
  }
  run.traps.reset();  // a `$name` in a condition may have a new value
  run.running_since = std::chrono::steady_clock::now();
  return std::exchange(run.motion, std::nullopt);
}

}  // namespace warpstop::control
