// Commands that go back to earlier stops, and that set up their recording.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/commands/session.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/control/timeline.h"
#include "support/sizes.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using control::Moment;
using control::Timeline;

/// Which of the earlier stops a command may end at.
using Destination = std::function<bool(const Moment&)>;

Timeline& timeline_of(Session& session) {
  Timeline& timeline = session.target().timeline();
  timeline.set_budget(session.debugger().settings().history_budget);
  return timeline;
}

std::string end_of_history(Timeline& timeline) {
  if (const std::optional<std::string> reason = timeline.why_off()) {
    return fmt::format("The reverse-execution history is off: {}. See \"help set record\".", *reason);
  }
  return fmt::format("No more reverse-execution history: {}.",
                     timeline.lost().empty() ? "this is the launch's first stop" : timeline.lost());
}

Json go_back(Session& session, std::string_view count, control::Motion::Kind kind, const Destination& is_destination) {
  uint64_t wanted = count.empty() ? 1 : parse_number(count, "The count");
  if (wanted == 0) throw Error("The count must be at least 1.");
  Timeline& timeline = timeline_of(session);
  if (timeline.size() == 0) throw Error("{}", end_of_history(timeline));
  uint32_t back = 0;
  while (wanted > 0 && back < timeline.size()) wanted -= is_destination(timeline.moment(++back)) ? 1 : 0;
  Json data{{"stops", back}};
  if (wanted > 0) data["end_of_history"] = end_of_history(timeline);
  session.debugger().resume({kind, back});
  return data;
}

std::string render_reverse(const Json& data) {
  return data.contains("end_of_history") ? data.value("end_of_history", "") + '\n' : "";
}

Json reverse_stepi(Session& session, std::string_view count) {
  return go_back(session, count, control::Motion::Kind::kReverse, [](const Moment&) { return true; });
}

/// Passes over the stops that instruction steps made inside a line and, unless it enters calls, those in deeper calls.
template <bool kEntersCalls>
Json reverse_line(Session& session, std::string_view count) {
  control::Target& target = session.target();
  const std::vector<cubin::CodeAddress> starts = target.symbols().line_starts(target.execution().sections());
  ThreadId thread = target.focus();
  size_t depth = target.depth();
  return go_back(session, count, control::Motion::Kind::kReverse, [&](const Moment& moment) {
    const bool inside_line = moment.report.reason == control::StopReport::Reason::kInstruction && !starts.empty() &&
                             std::ranges::count(starts, moment.pc) == 0;
    if (inside_line || (!kEntersCalls && moment.focus == thread && moment.depth > depth)) return false;
    thread = moment.focus;
    depth = moment.depth;
    return true;
  });
}

/// Whether it was hit at an earlier stop or, if it was set since, would have been.
bool is_hit_at(const control::Breakpoint& breakpoint, const Moment& moment, control::ModuleId module) {
  if (std::ranges::count(moment.report.hits, breakpoint.number, &control::BreakpointHit::number) != 0) return true;
  const auto sites = breakpoint.sites.find(module);
  const auto is_there = [&](const symbols::Site& site) { return site.scope.address == moment.pc && !site.guard; };
  return !breakpoint.condition && sites != breakpoint.sites.end() && std::ranges::any_of(sites->second, is_there);
}

Json reverse_continue(Session& session, std::string_view count) {
  const control::ModuleId module = session.target().module().id();
  return go_back(session, count, control::Motion::Kind::kReverseContinue, [&](const Moment& moment) {
    return std::ranges::any_of(session.debugger().breakpoints(), [&](const auto& entry) {
      return entry.second.enabled && is_hit_at(entry.second, moment, module);
    });
  });
}

Json show_record(Session& session, std::string_view /*arguments*/) {
  const uint64_t budget = session.debugger().settings().history_budget;
  Json data{{"budget", budget}};
  if (budget == 0) data["off"] = "it was turned off";
  if (!session.is_stopped()) return data;
  Timeline& timeline = timeline_of(session);
  data.update({{"stops", timeline.size()}, {"used", timeline.used()}});
  if (const std::optional<std::string> reason = timeline.why_off()) data["off"] = *reason;
  if (!timeline.lost().empty()) data["lost"] = timeline.lost();
  return data;
}

std::string render_record(const Json& data) {
  if (data.contains("off")) return fmt::format("The reverse-execution history is off: {}.\n", data.value("off", ""));
  std::string text = fmt::format("The reverse-execution history is on, with a budget of {}.\n",
                                 size_text(data["budget"].get<uint64_t>()));
  if (!data.contains("stops")) return text;
  text += fmt::format("It holds {} of this launch, in {}.\n", counted(data["stops"].get<uint64_t>(), "earlier stop"),
                      size_text(data["used"].get<uint64_t>()));
  return text + (data.contains("lost") ? fmt::format("It goes no further back: {}.\n", data.value("lost", "")) : "");
}

Json set_record(Session& session, std::string_view value) {
  session.debugger().change_settings([&](control::Settings& settings) {
    if (value == "off" || value == "stop") {
      settings.history_budget = 0;
    } else if (!value.empty() && value != "on" && value != "full") {
      settings.history_budget = parse_size(value);
    } else if (settings.history_budget == 0) {
      settings.history_budget = control::Settings().history_budget;
    }
  });
  return show_record(session, "");
}

}  // namespace

void add_reverse_commands(Table& table) {
  const auto add = [&](Command command) {
    command.topic = Topic::kRunning;
    command.usage = "[COUNT]";
    command.repeat = Repeat::kSame;
    command.render = render_reverse;
    command.flow = Flow::kRuns;
    table.add(std::move(command));
  };
  add({.name = "reverse-continue",
       .aliases = {"rc"},
       .summary = "Go back to the last stop at a breakpoint, or else to the oldest stop.",
       .help = "The reverse commands restore all threads and device memory as they were at an earlier stop of this\n"
               "launch. They reach only places where it has stopped. What the kernel printed stays printed, what\n"
               "the host and other launches wrote stays written, and hit counts stay as they are.",
       .run = reverse_continue});
  add({.name = "reverse-next",
       .aliases = {"rn"},
       .summary = "Go back to the last stop at a line, passing over those in calls.",
       .run = reverse_line<false>});
  add({.name = "reverse-step",
       .aliases = {"rs"},
       .summary = "Go back to the last stop at a line, in any call.",
       .run = reverse_line<true>});
  add({.name = "reverse-stepi",
       .aliases = {"rsi"},
       .summary = "Go back to the last stop: by one instruction, after `stepi`.",
       .run = reverse_stepi});
  table.add({.name = "set record",
             .aliases = {"record"},
             .topic = Topic::kRunning,
             .usage = "on|off|SIZE",
             .summary = "Turn the reverse-execution history on or off, or give it a budget of memory.",
             .help = "It is on, with 512M. It needs a copy of the program's device memory, and is off for a program\n"
                     "that has more than the budget. When the budget is used up, the oldest stops are dropped.",
             .run = set_record});
  table.add({.name = "info record",
             .topic = Topic::kRunning,
             .summary = "Show how far back the reverse commands can go.",
             .run = show_record,
             .render = render_record});
}

}  // namespace warpstop::commands
