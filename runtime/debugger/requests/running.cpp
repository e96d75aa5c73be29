// Running the program forwards and backwards, and the settings for that.
#include <algorithm>

#include "runtime/debugger/history/timeline.h"
#include "runtime/debugger/requests/events.h"
#include "runtime/debugger/requests/requests.h"
#include "runtime/debugger/requests/return_value.h"
#include "runtime/debugger/requests/source.h"
#include "runtime/debugger/stepping/reverse_steps.h"
#include "runtime/debugger/stepping/stepper.h"

namespace warpstop::debugger {
namespace {

using api::Action;
using api::ProgramState;

Timeline& timeline_of(Session& session) {
  Timeline& timeline = session.target().timeline();
  timeline.set_budget(session.settings.history_budget);
  return timeline;
}

std::string end_of_history(Timeline& timeline) {
  if (const std::optional<std::string> reason = timeline.why_off()) {
    return fmt::format("The reverse-execution history is off: {}. See \"help set record\".", *reason);
  }
  return fmt::format("No more reverse-execution history: {}.",
                     timeline.lost().empty() ? "this is the launch's first stop" : timeline.lost());
}

/// Whether it was hit at an earlier stop or, if it was set since, would have been.
bool is_hit_at(const Breakpoint& breakpoint, const PastStop& past, ModuleId module) {
  if (std::ranges::count(past.report.hits, breakpoint.number, &BreakpointHit::number) != 0) return true;
  const auto sites = breakpoint.sites.find(module);
  const auto is_there = [&](const symbols::Site& site) { return site.scope.address == past.pc && !site.guard; };
  return !breakpoint.dprintf && !breakpoint.condition && sites != breakpoint.sites.end() &&
         std::ranges::any_of(sites->second, is_there);
}

/// Tells, for the earlier stops from the latest on, whether a reverse action may end there. Steps by line pass over
/// the stops that instruction steps made inside a line and, unless they enter calls, those in deeper calls.
std::function<bool(const PastStop&)> destinations(Session& session, Action action) {
  Target& target = session.target();
  if (action == Action::kReverseStepi) return [](const PastStop&) { return true; };
  if (action == Action::kReverseContinue) {
    return [&](const PastStop& past) {
      return std::ranges::any_of(session.breakpoints.all(), [&](const auto& entry) {
        return entry.second.enabled && is_hit_at(entry.second, past, target.module().id());
      });
    };
  }
  return [action, starts = target.symbols().line_starts(target.execution().sections()), thread = target.focus(),
          depth = target.depth()](const PastStop& past) mutable {
    const bool inside_line = past.report.reason == api::StopReason::kInstruction && !starts.empty() &&
                             std::ranges::count(starts, past.pc) == 0;
    if (inside_line || (action == Action::kReverseNext && past.focus == thread && past.depth > depth)) return false;
    thread = past.focus;
    depth = past.depth;
    return true;
  };
}

/// Goes back to the latest earlier stop at which the action may end. False if it came only to the oldest.
bool go_to_earlier_stop(Session& session, Action action, uint32_t& stops) {
  Target& target = session.target();
  Timeline& timeline = target.timeline();
  const auto is_destination = destinations(session, action);
  size_t back = 0;
  bool is_found = false;
  while (!is_found && back < timeline.size()) is_found = is_destination(timeline.past(++back));
  timeline.reached = timeline.go_back(back);
  target.set_focus(timeline.reached.focus, timeline.reached.frame);
  stops += back;
  return is_found;
}

api::RunState go_back(Session& session, const Motion& motion) {
  Timeline& timeline = timeline_of(session);
  uint32_t wanted = motion.count, stops = 0;
  bool has_moved = false;
  std::string end;
  try {
    while (wanted > 0) {
      const auto [made, obstacle] = step_back_by_replay(session.target(), motion.action, wanted);
      const std::string why = obstacle.empty() ? "" : fmt::format("A replay cannot step back from here: {}.", obstacle);
      if (made == 0 && timeline.size() == 0)
        throw Error("{}{}{}", end_of_history(timeline), why.empty() ? "" : " ", why);
      if (!why.empty()) session.reporter.publish(api::Notice{why + " Going back to an earlier stop."});
      const bool by_instruction = motion.action == Action::kReverseStepi;
      if (made > 0) timeline.reached = {{by_instruction ? api::StopReason::kInstruction : api::StopReason::kStep}};
      wanted -= made > 0 ? made : go_to_earlier_stop(session, motion.action, stops) ? 1 : 0;
      has_moved = true;
    }
  } catch (const Error& error) {
    if (!has_moved) throw;
    end = error.what();
  }
  session.stops.resume(session.stops.stopped(), motion);
  return {.stops = stops, .end_of_history = api::unless_empty(end)};
}

api::RunState step(Session& session, const api::Execute& request) {
  if (request.count == 0) throw Error("The count must be at least 1.");
  Motion motion{request.action, static_cast<uint32_t>(std::min<uint64_t>(request.count.value_or(1), UINT32_MAX))};
  if (motion.is_reverse()) return go_back(session, motion);
  if (request.action == Action::kAdvance && !request.location) throw Error("Argument required (a location).");
  const bool has_goal = request.action == Action::kUntil || request.action == Action::kAdvance;
  if (has_goal && request.location) motion.location = in_full(session, *request.location);
  check_motion(motion, session.target());
  if (request.action == Action::kFinish && motion.count == 1) note_finishing(session);
  session.stops.resume(session.stops.stopped(), motion);
  return {};
}

api::RunState go_on(Session& session, std::optional<uint64_t> count) {
  api::IgnoreCounts ignore;
  if (count) {
    for (const BreakpointHit& hit : session.stops.stopped().stop.value().hits) {
      if (hit.from_snapshot || !session.breakpoints.all().contains(hit.number) || count == 0) continue;
      ignore[hit.number] = session.breakpoints.at(hit.number).ignore = *count - 1;
    }
  }
  if (session.stops.is_stopped()) session.stops.resume(session.stops.stopped(), {});
  return {.ignore = ignore.empty() ? std::nullopt : std::optional(ignore)};
}

api::RunState interrupt(Session& session) {
  if (session.stops.is_stopped()) return {ProgramState::kStopped};
  if (session.stops.interrupt_pending()) {
    ++session.waits_ended;
    return {.state = ProgramState::kRunning, .gave_up = true};
  }
  session.stops.set_interrupt(true);  // first, so that the notice is true when it is read
  bool any_in_stream = false;
  session.for_each_in_stream([&](StreamLaunch&, int, bool) { any_in_stream = true; });
  if (session.stops.current() != nullptr || any_in_stream) return {};
  session.reporter.publish(api::Notice{
      "No interruptible kernel is running, so the next launch will stop at its start. To interrupt a kernel that "
      "holds no breakpoint, give \"set kernels NAME\" before it is launched. Interrupt again for the prompt."});
  const std::string advice = session.launches.latest.interrupt_advice();
  if (!advice.empty()) session.reporter.publish(api::Notice{advice});
  return {};
}

api::RunState kill(Session& session) {
  session.printing.flush_all();
  session.after_reply = [&session] {
    session.host.kill();
    session.stops.abandon();
  };
  return {ProgramState::kKilled};
}

api::RunState detach(Session& session) {
  session.breakpoints.all().clear();
  session.settings = {};
  session.check = nullptr;
  session.breakpoints.changed();
  session.stops.detach();
  ++session.waits_ended;
  session.after_reply = [&session] { session.host.detach(); };
  return {ProgramState::kDetached};
}

/// Gives a state only if there is nothing to wait for.
api::RunState begin(Session& session, const api::Execute& request) {
  if (request.action == Action::kRun) {
    if (session.host.running()) throw Error("The program has been started already. Use \"continue\".");
    session.host.run();
    session.program_exited = false;
    serve(session, api::NoteExit());
    return {};
  }
  if (request.action == Action::kWait && session.program_exited) return {ProgramState::kExited};
  if (session.stops.current() == nullptr && (session.program_exited || !session.host.running())) {
    throw api::Failure(api::ErrorKind::kNotRunning, "The program is not being run.");
  }
  switch (request.action) {
    case Action::kWait: return {};
    case Action::kContinue: return go_on(session, request.count);
    case Action::kInterrupt: return interrupt(session);
    case Action::kKill: return kill(session);
    case Action::kDetach: return detach(session);
    case Action::kAbandon: session.stops.cut_short(); return {};
    default: return step(session, request);
  }
}

}  // namespace

api::RunState serve(Session& session, const api::Execute& request) {
  api::RunState state = begin(session, request);
  if (request.background || request.ends_debugging()) return state;
  if (!state.state) {
    const uint64_t before = session.waits_ended;
    ++session.waiting;
    session.scheduler.wait_until([&] { return session.stops.is_stopped() || session.waits_ended != before; });
    --session.waiting;
    state.state = session.stops.is_stopped() ? ProgramState::kStopped
                  : session.program_exited   ? ProgramState::kExited
                                             : ProgramState::kRunning;
  }
  if (session.stops.is_stopped()) state.stop = session.last_stop;
  if (session.program_exited) state.status = session.exit_status;
  return state;
}

api::Settings serve(Session& session, const api::Settings& request) {
  constexpr uint64_t kLargestDprintfBuffer = 1 << 30;
  if (request.dprintf_buffer > kLargestDprintfBuffer) throw Error("A dprintf buffer has at most 1 GiB.");
  session.printing.buffer_size = request.dprintf_buffer.value_or(session.printing.buffer_size);
  Settings& settings = session.settings;
  settings.break_on_launch = request.break_on_launch.value_or(settings.break_on_launch);
  settings.catch_assert = request.catch_assert.value_or(settings.catch_assert);
  settings.kernels = request.kernels.value_or(settings.kernels);
  session.inspection.pretty = request.pretty.value_or(session.inspection.pretty);
  if (request.schedule || request.no_schedule) settings.schedule = request.schedule;
  if (request.summary) session.launches.summary_at_exit = *request.summary;
  if (request.elements)
    session.inspection.most_elements = request.elements == 0 ? expression::kLargestValue : *request.elements;
  session.reporter.interest_changed();
  return request;
}

api::Done serve(Session& session, const api::FlushDprintf&) {
  session.printing.flush_all();
  return {};
}

api::Slicing serve(Session& session, const api::UseSlices& request) {
  session.settings.slice = request.slice_ms.value_or(session.settings.slice);
  session.reporter.interest_changed();
  Target* target = session.stops.current();
  return {session.settings.slice, target != nullptr ? std::optional(residency_of(*target)) : std::nullopt};
}

api::Recording serve(Session& session, const api::UseRecording& request) {
  uint64_t& budget = session.settings.history_budget;
  budget = request.budget.value_or(request.on && budget == 0 ? Settings().history_budget : budget);
  if (!session.stops.is_stopped()) return {.budget = budget, .off = budget == 0 ? "it was turned off" : api::Text()};
  Timeline& timeline = timeline_of(session);
  return {budget, timeline.size(), timeline.used(), timeline.why_off(), api::unless_empty(timeline.lost())};
}

}  // namespace warpstop::debugger
