#include "runtime/debugger/session.h"

#include "runtime/debugger/requests/events.h"
#include "runtime/debugger/requests/requests.h"
#include "runtime/debugger/requests/return_value.h"
#include "support/exceptions.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

/// A command that resumes the launch, and its request, which has not been served.
using Resuming = std::pair<std::string, api::Execute>;

/// As in gdb, a breakpoint's commands end at an error, at `quit`, and at the first that resumes.
std::optional<Resuming> run_until_resuming(Session& session, const BreakpointHit& hit) {
  // A short list is run to its end in spite of an interrupt. No other task runs meanwhile, so a long one must give way.
  constexpr uint64_t kRequestsInShortList = 1000;
  std::optional<api::Execute> resuming;
  uint64_t requests = 0;
  const api::Call call = [&](const api::Request& request) {
    const auto* execute = request.as<api::Execute>();
    if (execute != nullptr && !execute->ends_debugging() && session.stops.is_stopped()) resuming = *execute;
    const bool gives_way = ++requests > kRequestsInShortList && session.interrupts_waiting > 0;
    if (!resuming && !gives_way && session.stops.is_stopped()) return session.answer(request);
    return api::Reply{.failure = {{api::ErrorKind::kInterrupted, "Quit"}}};
  };
  const api::Output last = session.run_command(hit.commands, session.definitions, call, [&](const api::Output& output) {
    session.reporter.publish(output);
    if (const auto then = std::exchange(session.after_reply, nullptr)) then();
  });
  if (resuming) return Resuming{last.command, *resuming};
  if (last.quits() || (!last.ok() && session.stops.is_stopped())) session.reporter.publish(last);
  return std::nullopt;
}

/// The launch goes on only if every breakpoint that was hit says so: one that is meant to stop must not be passed.
void run_breakpoint_commands(Session& session, const StopReport& report) {
  Target& target = session.target();
  const ThreadId focus = target.focus();
  const size_t frame = target.stop_frame();
  std::vector<Resuming> resuming;
  for (const BreakpointHit& hit : report.hits) {
    if (hit.commands.empty() || !hit.error.empty()) continue;
    target.set_focus(hit.thread, hit.frame);
    if (hit.finding) target.select_frame(hit.finding->frame);
    if (auto last = run_until_resuming(session, hit)) resuming.push_back(std::move(*last));
    if (!session.stops.is_stopped()) return;
    if (hit.thread != focus) target.set_focus(focus, frame);
  }
  if (resuming.empty() || resuming.size() < report.hits.size() || report.interrupted) return;
  auto& [command, request] = resuming.front();
  request.background = true;
  if (const api::Reply reply = session.answer(request); !reply.ok())
    session.reporter.publish(api::Output{reply, command});
}

// No other task runs between a stop and the end of its breakpoints' commands, so none sees a stop that does not last.
void show_stop(Session& session, const StopReport& report) {
  session.last_stop = {};
  try {
    session.last_stop = stopped_event(session);
    session.last_stop.returned = take_return_value(session, report);
    session.reporter.publish(session.last_stop);
    run_breakpoint_commands(session, StopReport(report));
  } catch (const std::exception& failure) {  // which must not cost the launch
    session.reporter.publish(
        api::Notice{fmt::format("A kernel has stopped, but showing that failed: {}", message_of(failure))});
  }
  if (session.stops.is_stopped()) session.reporter.publish(api::Held());
}

void show_end(Session& session, Target& target, const LaunchEnd& end) {
  session.launches.latest.ended(target.launch().kernel, end.outcome == api::Outcome::kFaulted);
  session.reporter.publish(launch_ended_event(session, target, end));
}

}  // namespace

Session::Session(Scheduler& tasks, Host& program, RunCommand runner)
    : Core(tasks),
      host(program),
      run_command(std::move(runner)),
      debugging(std::make_shared<Debugging>(*this, Debugging::Observer{std::bind_front(show_stop, std::ref(*this)),
                                                                       std::bind_front(show_end, std::ref(*this))})) {
  modules.sources->on_unchecked_variables = [this](const symbols::SourceFile& file) {
    reporter.publish_once(api::Notice{
        fmt::format("{} is missing or has been edited, so a variable that it assigns twice may show its other value. "
                    "The compiler does not record every assignment.",
                    printable(file.base_name()))});
  };
  catch_state.heap_watch.modules = &modules;
  catch_state.heap_watch.count_launches = [this] { return launches.report(); };
  catch_state.heap_watch.admit_doubt = [this] {
    reporter.publish_once(
        api::Notice{"A kernel has called malloc unchecked, so \"catch memory\" lets addresses pass that may be in the "
                    "device heap."});
  };
}

api::Reply Session::answer(const api::Request& request) {
  try {
    return {request.visit([this](const auto& each) { return api::Result(serve(*this, each)); })};
  } catch (const std::exception& error) {
    return {.failure = api::Failure::from(error)};
  }
}

}  // namespace warpstop::debugger
