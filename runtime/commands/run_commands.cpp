#include <nlohmann/json.hpp>

#include "runtime/commands/events.h"
#include "runtime/commands/launch_tally.h"
#include "runtime/commands/locations.h"
#include "runtime/commands/table.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using Kind = control::Motion::Kind;

void require_running_program(Session& session) {
  if (session.debugger().target() != nullptr) return;
  if (session.program_exited || !session.host().running()) throw Error("The program is not being run.");
}

Json run_program(Session& session, std::string_view arguments) {
  if (!arguments.empty()) throw Error("\"run\" takes no argument. Give the program's arguments after --args.");
  if (session.host().running()) throw Error("The program has been started already. Use \"continue\".");
  session.host().run();
  session.program_exited = false;
  return Json::object();
}

Json continue_program(Session& session, std::string_view arguments) {
  require_running_program(session);
  control::Debugger& debugger = session.debugger();
  Json data = Json::object();
  if (!arguments.empty()) {
    const uint64_t count = parse_number(arguments, "The count", UINT64_MAX);
    session.target();
    for (const control::BreakpointHit& hit : debugger.stop_report()->hits) {
      if (hit.from_snapshot || !debugger.breakpoints().contains(hit.number) || count == 0) continue;
      debugger.change_breakpoint(hit.number, [&](control::Breakpoint& breakpoint) { breakpoint.ignore = count - 1; });
      data["ignore"][std::to_string(hit.number)] = count - 1;
    }
  }
  if (session.is_stopped()) debugger.resume({});
  return data;
}

Json wait_for_stop(Session& session, std::string_view arguments) {
  require_no_arguments("wait", arguments);
  if (session.program_exited) return {{"state", "exited"}};
  require_running_program(session);
  return Json::object();
}

template <Kind kKind>
Json step_by(Session& session, std::string_view arguments) {
  const auto count = static_cast<uint32_t>(arguments.empty() ? 1 : parse_number(arguments, "The count"));
  if (count == 0) throw Error("The count must be at least 1.");
  require_running_program(session);
  session.debugger().resume({kKind, count});
  return Json::object();
}

Json run_until(Session& session, std::string_view arguments) {
  if (arguments.empty()) return step_by<Kind::kUntil>(session, "");
  require_running_program(session);
  session.debugger().resume({Kind::kUntilLocation, 1, read_location(session, arguments)});
  return Json::object();
}

Json finish_frame(Session& session, std::string_view arguments) {
  require_no_arguments("finish", arguments);
  return step_by<Kind::kFinish>(session, "");
}

// Data that has a "state" tells the interpreter that there is nothing to wait for.
Json interrupt_program(Session& session, std::string_view arguments) {
  require_no_arguments("interrupt", arguments);
  require_running_program(session);
  control::Debugger& debugger = session.debugger();
  if (session.is_stopped()) return {{"state", "stopped"}};
  if (debugger.interrupt_pending()) {
    ++session.waits_ended;
    return {{"state", "running"}};
  }
  debugger.interrupt();
  const std::string advice = session.state<LaunchTally>().latest.interrupt_advice();
  if (debugger.target() == nullptr && !advice.empty()) session.publish(notice_event(advice));
  return Json::object();
}

std::string render_interrupt(const Json& data) {
  return data.value("state", "") == "running" ? "The program is still running. It will stop when it can.\n" : "";
}

Json kill_program(Session& session, std::string_view arguments) {
  require_no_arguments("kill", arguments);
  require_running_program(session);
  session.after_result = [&session] {
    session.host().kill();
    session.debugger().abandon();
  };
  return Json::object();
}

Json detach_program(Session& session, std::string_view arguments) {
  require_no_arguments("detach", arguments);
  require_running_program(session);
  session.debugger().detach();
  ++session.waits_ended;
  session.after_result = [&session] { session.host().detach(); };
  return Json::object();
}

Json set_break_on_launch(Session& session, std::string_view value) {
  const bool on = value == "application" || value == "all";
  if (!on && value != "none") throw Error("The value must be application, all or none, not \"{}\".", printable(value));
  session.debugger().change_settings([&](control::Settings& settings) { settings.break_on_launch = on; });
  return {{"break_on_launch", on}};
}

/// Spaces, commas and semicolons part patterns, except in brackets: `reduce<float, 4>` is one.
std::vector<std::string> split_patterns(std::string_view text) {
  std::vector<std::string> patterns(1);
  int depth = 0;
  for (const char letter : text) {
    depth += letter == '<' || letter == '(' ? 1 : letter == '>' || letter == ')' ? -1 : 0;
    if (depth <= 0 && std::string_view(" \t,;").find(letter) != std::string_view::npos) {
      patterns.emplace_back();
    } else {
      patterns.back() += letter;
    }
  }
  std::erase(patterns, "");
  return patterns;
}

Json set_kernels(Session& session, std::string_view arguments) {
  session.debugger().change_settings(
      [&](control::Settings& settings) { settings.kernels = split_patterns(arguments); });
  return {{"kernels", session.debugger().settings().kernels}};
}

void add_stepping_commands(Table& table) {
  const auto add = [&](Command command) {
    command.topic = Topic::kRunning;
    command.repeat = Repeat::kSame;
    command.flow = Flow::kRuns;
    table.add(std::move(command));
  };
  add({.name = "step",
       .aliases = {"s"},
       .usage = "[COUNT]",
       .summary = "Run the focus thread to its next line, entering calls.",
       .help = "In every kind of step only the focus thread's warp runs. At a block barrier the block's other warps\n"
               "are brought along, to just past it. If the thread waits in any other way, its cluster or the whole\n"
               "launch runs until the step ends. A breakpoint that any thread hits ends the step, and the focus\n"
               "stays where it is. It moves to the next live thread only when its own has exited.",
       .run = step_by<Kind::kStep>});
  add({.name = "next",
       .aliases = {"n"},
       .usage = "[COUNT]",
       .summary = "Run the focus thread to its next line, over calls.",
       .run = step_by<Kind::kNext>});
  add({.name = "stepi",
       .aliases = {"si"},
       .usage = "[COUNT]",
       .summary = "Run one instruction of the focus thread.",
       .help = "The few spans of code that must run as one piece count as one instruction.",
       .run = step_by<Kind::kStepInstruction>});
  add({.name = "nexti",
       .aliases = {"ni"},
       .usage = "[COUNT]",
       .summary = "Run one instruction of the focus thread, or a whole call.",
       .run = step_by<Kind::kNextInstruction>});
  add({.name = "until",
       .aliases = {"u"},
       .usage = "[LOCATION]",
       .summary = "Run the focus thread out of a loop, or to a place.",
       .help = "With no LOCATION it is `next`, but does not stop after a jump backwards. With one, it also stops if\n"
               "the selected frame returns.",
       .run = run_until,
       .complete = complete_location});
  add({.name = "finish",
       .aliases = {"fin"},
       .summary = "Run the focus thread until the selected frame returns.",
       .help = "The value that it returned is not shown. Use `next`, and print the variable that takes it.",
       .run = finish_frame});
}

void add_run_settings(Table& table) {
  table.add({.name = "set cuda break_on_launch",
             .topic = Topic::kRunning,
             .usage = "application|all|none",
             .summary = "Stop at the start of every launch.",
             .run = set_break_on_launch,
             .complete = [](Session&, std::string_view) {
               return std::vector<std::string>{"all", "application", "none"};
             }});
  table.add({.name = "set kernels",
             .topic = Topic::kRunning,
             .usage = "[PATTERN...]",
             .summary = "Make kernels interruptible though they hold no breakpoint.",
             .help =
                 "A PATTERN is a kernel's name, in which `*` stands for any text and `?` for any letter. With none,\n"
                 "only kernels that hold a breakpoint are interruptible. It takes effect at the next launch.",
             .run = set_kernels,
             .complete = complete_location});
}

}  // namespace

void add_run_commands(Table& table) {
  table.add({.name = "run",
             .aliases = {"r"},
             .topic = Topic::kRunning,
             .summary = "Start the program.",
             .help = "Like every command that sets the program going, it is done at the next stop or at the program's\n"
                     "exit. With `&` at its end it is done at once.",
             .run = run_program,
             .flow = Flow::kRuns});
  table.add({.name = "continue",
             .aliases = {"c", "cont", "fg"},
             .topic = Topic::kRunning,
             .usage = "[COUNT]",
             .summary = "Resume all threads, or wait for a program that is running.",
             .help = "With a COUNT, the next COUNT - 1 hits of the breakpoints that caused this stop are ignored.",
             .repeat = Repeat::kSame,
             .run = continue_program,
             .flow = Flow::kRuns});
  table.add({.name = "interrupt",
             .topic = Topic::kRunning,
             .summary = "Stop the running kernel, as Ctrl-C does.",
             .help =
                 "A kernel is interruptible if it holds a breakpoint or `set kernels` names it. If no such kernel is\n"
                 "running, the next launch stops at its start. Interrupt again to get the prompt back meanwhile.",
             .run = interrupt_program,
             .render = render_interrupt,
             .flow = Flow::kRuns});
  table.add({.name = "wait",
             .topic = Topic::kRunning,
             .summary = "Wait until a kernel is stopped or the program has exited.",
             .help = "It resumes nothing, so a script can use it after `&` or after attaching, whichever came first.",
             .run = wait_for_stop,
             .flow = Flow::kRuns});
  add_stepping_commands(table);
  table.add({.name = "kill",
             .aliases = {"k"},
             .topic = Topic::kRunning,
             .summary = "End the program.",
             .run = kill_program,
             .render = [](const Json&) { return std::string("[Program killed]\n"); }});
  table.add({.name = "detach",
             .topic = Topic::kRunning,
             .summary = "Delete all breakpoints and let the program go on by itself.",
             .run = detach_program,
             .render = [](const Json&) { return std::string("[Detached]\n"); }});
  add_run_settings(table);
}

}  // namespace warpstop::commands
