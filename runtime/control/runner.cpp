#include "runtime/control/runner.h"

#include <algorithm>

#include "runtime/control/stepper.h"
#include "runtime/control/timeline.h"

namespace warpstop::control {
namespace {

using Reason = StopReport::Reason;

/// The hit that a stop shows: one with an error, else one of the focus thread, else the first.
const BreakpointHit& foremost(const std::vector<BreakpointHit>& hits, ThreadId focus) {
  return *std::ranges::min_element(
      hits, {}, [&](const BreakpointHit& hit) { return std::pair(hit.error.empty(), hit.thread != focus); });
}

Reason reason_at_end(Motion::Kind kind) {
  if (kind == Motion::Kind::kStepInstruction || kind == Motion::Kind::kNextInstruction) return Reason::kInstruction;
  return kind == Motion::Kind::kFinish ? Reason::kFinish : Reason::kStep;
}

/// Has the timeline keep what each leg may change.
RunLeg recorded(const RunLeg& run_leg, Target& target) {
  return [run_leg, &target](const Leg& leg) {
    const bool one_block = leg.only && !target.launch().shape.has_clusters();
    target.timeline().keep(one_block ? std::optional(leg.only->block) : std::nullopt);
    return run_leg(leg);
  };
}

}  // namespace

Runner::Runner(Target& target, const RunLeg& run_leg)
    : target_(target), run_leg_(recorded(run_leg, target)), mover_(target, run_leg_) {}

std::optional<StopReport> Runner::perform(const Motion& motion) {
  exited_.reset();
  if (motion.kind == Motion::Kind::kReverse || motion.kind == Motion::Kind::kReverseContinue) return go_back(motion);
  leave_stop(true);
  return come_to(motion.kind == Motion::Kind::kContinue ? run_on() : step(motion));
}

std::optional<StopReport> Runner::enter(Reason reason) { return come_to(run_to_entry(reason)); }

std::optional<StopReport> Runner::open(const SavedStop& saved) {
  if (!saved.stop) return saved.waits ? enter(Reason::kLaunch) : perform({});
  target_.execution().adopt(*saved.stop);
  target_.set_focus(saved.focus, saved.frame);
  if (!saved.waits) return perform({});
  return come_to(saved.report);
}

void Runner::leave_stop(bool paused) {
  const auto moment = [&] {
    const state::Thread* thread = target_.focus_thread();
    if (thread == nullptr) throw Error("a stop had no saved thread");
    return Moment{*present_, target_.focus(), target_.stop_frame(), thread->pc, target_.depth()};
  };
  if (present_) target_.timeline().leave(moment, paused);
}

std::optional<StopReport> Runner::come_to(std::optional<StopReport> stop) {
  if (stop) target_.timeline().arrive();
  return present_ = std::move(stop);
}

StopReport Runner::go_back(const Motion& motion) {
  const Moment reached = target_.timeline().go_back(motion.count);
  target_.set_focus(reached.focus, reached.frame);
  present_ = reached.report;
  StopReport shown = reached.report;
  // What was done at this stop, such as a breakpoint's commands, is not done again.
  for (BreakpointHit& hit : shown.hits) hit.commands.clear();
  shown.exited.reset();
  const bool as_it_was = shown.reason == Reason::kLaunch || shown.reason == Reason::kInstruction ||
                         (motion.kind == Motion::Kind::kReverseContinue && !shown.hits.empty());
  return as_it_was ? shown : StopReport{.reason = Reason::kStep, .revisited = std::make_shared<StopReport>(shown)};
}

std::optional<StopReport> Runner::run_to_entry(Reason reason) {
  const cubin::CodeAddress start{target_.execution().sections().at(0), 0};
  const Addresses entry{target_.execution().nearest_trap_address(target_.symbols().body_start(start)).value_or(start)};
  for (;;) {
    // The entry is near, and an interrupt before it would leave no thread to show.
    const Pause pause = run_leg_({.traps = entry, .interruptible = false});
    if (pause.launch_over) return std::nullopt;
    if (!pause.hits.empty()) return stop_for(Reason::kBreakpoint, pause);
    if (pause.arrived.empty()) continue;
    target_.set_focus(pause.arrived.front(), target_.symbols().frames_at(entry.front()).size() - 1);
    return StopReport{.reason = reason, .exited = exited_};
  }
}

std::optional<StopReport> Runner::run_on() {
  for (;;) {
    const Pause pause = run_leg_({});
    if (pause.launch_over) return std::nullopt;
    if (!pause.hits.empty()) return stop_for(Reason::kBreakpoint, pause);
    if (!pause.interrupted) continue;
    return target_.nearest_live_thread() ? stop_for(Reason::kInterrupt, pause) : run_to_entry(Reason::kInterrupt);
  }
}

std::optional<StopReport> Runner::step(const Motion& motion) {
  Stepper stepper(target_, mover_);
  uint32_t done = 0;
  while (done < motion.count && stepper.step(motion)) {
    if (++done == motion.count) break;
    present_ = StopReport{reason_at_end(motion.kind)};
    leave_stop(false);
  }
  if (done == motion.count) return StopReport{reason_at_end(motion.kind)};

  const Pause& pause = mover_.last_pause();
  const state::Thread* thread = pause.launch_over ? nullptr : target_.focus_thread();
  if (thread == nullptr) return after_exit(pause);
  // The focus stays, whoever hit a breakpoint. Where the hit is at its own place, it is shown in the same frame.
  size_t frame = 0;
  for (const BreakpointHit& hit : pause.hits) {
    if (target_.stop().find_thread(hit.thread)->pc == thread->pc) frame = hit.frame;
  }
  target_.set_focus(target_.focus(), frame);
  return StopReport{pause.hits.empty() ? Reason::kInterrupt : Reason::kBreakpoint, pause.hits};
}

std::optional<StopReport> Runner::after_exit(const Pause& pause) {
  exited_ = target_.focus();
  if (pause.launch_over) return std::nullopt;
  if (!pause.hits.empty()) return stop_for(Reason::kBreakpoint, pause);
  return target_.nearest_live_thread() ? stop_for(Reason::kThreadExit, pause) : run_to_entry(Reason::kThreadExit);
}

StopReport Runner::stop_for(Reason reason, const Pause& pause) {
  if (pause.hits.empty()) {
    target_.set_focus(target_.nearest_live_thread().value_or(target_.focus()));
  } else {
    const BreakpointHit& hit = foremost(pause.hits, target_.focus());
    target_.set_focus(hit.thread, hit.frame);
  }
  return {reason, pause.hits, exited_};
}

}  // namespace warpstop::control
