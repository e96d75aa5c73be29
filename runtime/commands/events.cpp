#include "runtime/commands/events.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/commands/catch_reports.h"
#include "runtime/commands/fault_advice.h"
#include "runtime/commands/places.h"
#include "runtime/commands/slice_commands.h"
#include "runtime/commands/text.h"
#include "runtime/commands/waits_report.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

template <typename Enum, size_t kCount>
const char* enum_name(Enum value, const char* const (&names)[kCount]) {
  ensure(static_cast<size_t>(value) < kCount, "a value has no name");
  return names[static_cast<size_t>(value)];
}

Event rendered_event(std::string kind, Json data, std::string (*render)(const Json&)) {
  std::string text = render == nullptr ? "" : render(data);
  return {make_output(std::move(data), std::move(text)), std::move(kind)};
}

std::string message_line(const Json& data) { return data.value("message", "") + '\n'; }

std::string hit_title(const Json& hit) {
  if (hit.contains("caught")) return catch_title(hit);
  return fmt::format("{} {}", hit.value("temporary", false) ? "Temporary breakpoint" : "Breakpoint",
                     hit.value("number", 0U));
}

std::string exited_thread_line(const Json& data) {
  if (!data.contains("exited")) return "";
  return fmt::format("The thread in focus has exited: {}.\n", thread_text(data["exited"]));
}

/// The lines before the focus: all that led to the stop, beyond what the line of the place will say.
std::string stop_causes(const Json& stop) {
  std::string text = exited_thread_line(stop);
  if (stop["reason"] == "interrupt") text += "Interrupted.\n";
  if (stop["reason"] == "launch") text += "Stopped at the start of a launch.\n";
  if (stop.contains("error"))
    text += styled(Style::kAlert, "The kernel cannot go on: ") + stop.value("error", "") + '\n';
  for (const Json& hit : stop["breakpoints"]) {
    const std::string threads = counted(hit["threads"].get<uint64_t>(), "thread");
    if (hit.contains("caught")) text += finding_text(hit);
    if (hit.contains("error")) {
      text += fmt::format("{} {} in {}:\n{}\n", styled(Style::kAlert, "Error in testing the condition of breakpoint"),
                          hit.value("number", 0U), thread_text(hit), hit.value("error", ""));
    }
    if (!hit.value("in_focus", false)) {
      text += fmt::format("{} was hit by {} out of focus: {}{} in {}.\n", hit_title(hit), threads,
                          hit["threads"] == 1 ? "" : "first ", thread_text(hit), place_text(hit["place"]));
    } else if (hit["threads"] != 1) {
      text += fmt::format("{} was hit by {}.\n", hit_title(hit), threads);
    }
  }
  return stop.contains("waits") ? text + waits_text(stop["waits"]) : text;
}

/// As in gdb, a step shows the arguments only when it ends in another call.
std::string stop_place_text(const Json& stop) {
  if (!stop.contains("place")) return "an unknown place";
  if (stop["reason"] == "instruction") return place_text(stop["place"], true);
  return stop.value("same_call", false) ? place_text(stop["place"]) : call_text(stop);
}

/// The call that the last stop was in. Recursive calls differ in their stack.
struct LastCall {
  std::string symbol;
  std::optional<uint32_t> cfa;

  bool operator==(const LastCall&) const = default;
};

/// Remembers the focus thread's call, and tells whether the stop before was in it too.
bool note_call(Session& session) {
  const symbols::Frame frame = session.target().frame();
  const LastCall call{std::string(frame.source.symbol), frame.cfa};
  return std::exchange(session.state<LastCall>(), call) == call;
}

std::string render_stopped(const Json& stop) {
  if (stop.value("silent", false)) return "";
  const std::string place = stop_place_text(stop);
  std::string text = stop_causes(stop);
  if (stop["reason"] == "instruction" || stop["reason"] == "step" || stop["reason"] == "finish") {
    return fmt::format("{}[{}] {}\n{}", text, thread_text(stop["focus"]), place, stop_details_text(stop));
  }
  text += focus_text(stop, stop.contains("exited") ? "Switching focus to " : "");
  const Json& hits = stop["breakpoints"];
  const auto own = std::find_if(hits.begin(), hits.end(), [](const Json& hit) { return hit["in_focus"] == true; });
  if (own != hits.end()) text += hit_title(*own) + ", ";
  return text + place + '\n' + stop_details_text(stop);
}

Json hit_data(control::Target& target, const control::BreakpointHit& hit) {
  Json data = thread_data(target.launch().shape, hit.thread);
  symbols::Scope scope{target.stop().find_thread(hit.thread)->pc, static_cast<unsigned>(hit.frame)};
  if (hit.finding) {
    data["caught"] = finding_data(*hit.finding);
    scope = hit.finding->scope;
  }
  data.update({{"number", hit.number},
               {"temporary", hit.temporary},
               {"threads", hit.threads},
               {"in_focus", hit.thread == target.focus()},
               {"place", place_data(target.symbols(), scope)}});
  if (!hit.error.empty()) data["error"] = hit.error;
  if (hit.from_snapshot) data["from_snapshot"] = true;
  return data;
}

std::string render_launch_end(const Json& end) {
  const std::string kernel = kernel_text(end["kernel"]);
  if (end["outcome"] == "finished") {
    return end.contains("exited") ? fmt::format("{}{} has finished.\n", exited_thread_line(end), kernel) : "";
  }
  if (end["outcome"] == "killed") return "";
  std::string text = fmt::format("{} {}", kernel, styled(Style::kAlert, "faulted"));
  if (end.contains("thread")) text += " in " + thread_text(end["thread"]);
  if (end.contains("place")) text += ", in " + place_text(end["place"]);
  return fmt::format("{}: {}\n{}", text, end.value("error", ""),
                     end.contains("advice") ? end.value("advice", "") + '\n' : "");
}

std::string render_verified(const Json& report) {
  const std::string verdict = report.value("verdict", ""), reason = report.value("reason", "");
  std::string text = kernel_text(report["kernel"]) + ": ";
  const char* loss = report.value("lost", false) ? "  The program cannot go on after that.\n" : "";
  if (verdict == "refused") return text + fmt::format("refused, and run untouched: {}\n{}", reason, loss);
  if (verdict == "unsteady") return text + fmt::format("unsteady, so nothing was compared: {}\n", reason);
  text += verdict == "same" ? "same as a plain run" : styled(Style::kAlert, "DIFFERENT from a plain run");
  text += fmt::format(" ({}, {} reached, {})\n", counted(report.value("sites", 0U), "site"),
                      report.value("reached", 0U), counted(report.value("stops", 0U), "stop"));
  if (!reason.empty()) text += fmt::format("  {}\n", reason);
  for (const Json& each : report["differences"]) {
    text += fmt::format("  after stopping at {}: {}\n", place_text(each["place"], true), each.value("what", ""));
  }
  return text + loss;
}

std::string render_exited(const Json& exit) {
  std::string text;
  for (const Json& each : exit["unbound"]) {
    text += fmt::format("Breakpoint {} ({}) never bound.{}\n", each.value("number", 0U), each.value("location", ""),
                        miss_text({each.value("reason", ""), each["near"].get<std::vector<std::string>>()}));
  }
  if (!exit.contains("status")) return text;
  const int status = exit["status"].get<int>();
  return text + (status == 0 ? "[Program exited normally]\n" : fmt::format("[Program exited with code {}]\n", status));
}

}  // namespace

Output make_output(Json data, std::string coloured) {
  std::string text = without_styles(coloured);
  return {std::make_shared<const Json>(data.is_null() ? Json::object() : std::move(data)), std::move(text),
          std::move(coloured)};
}

Event stopped_event(Session& session, const control::StopReport& report) {
  control::Target& target = session.target();
  Json data = focus_data(session);
  data["reason"] = enum_name(report.reason, {"breakpoint", "launch", "interrupt", "step", "instruction", "finish",
                                             "thread-exited", "error", "snapshot"});
  const bool same_call = data.contains("place") && note_call(session);
  if (report.reason == control::StopReport::Reason::kStep) data["same_call"] = same_call;
  data["breakpoints"] = Json::array();
  for (const control::BreakpointHit& hit : report.hits) data["breakpoints"].push_back(hit_data(target, hit));
  bool waits = report.reason == control::StopReport::Reason::kInterrupt;
  for (const control::BreakpointHit& hit : report.hits) {
    if (!hit.finding) continue;
    // A caught bug counts for more than a watchpoint at the same instruction.
    if (data["reason"] == "breakpoint" || data["reason"] == "watchpoint") data["reason"] = type_of(hit.finding->kind);
    waits |= hit.finding->kind == control::Catchpoint::Kind::kHang;
  }
  if (waits) data["waits"] = waits_data(session);
  if (report.exited) data["exited"] = thread_data(target.launch().shape, *report.exited);
  if (!report.error.empty()) data["error"] = report.error;
  const auto is_silent = [](const control::BreakpointHit& hit) {
    return hit.error.empty() && !hit.commands.empty() && hit.commands.front() == "silent";
  };
  if (!report.hits.empty() && std::ranges::all_of(report.hits, is_silent)) data["silent"] = true;
  return rendered_event("stopped", std::move(data), render_stopped);
}

Event held_event() { return rendered_event("held", {}, nullptr); }

Event resumed_event(control::Target& target) {
  return rendered_event("resumed", {{"kernel", kernel_data(target.launch())}}, nullptr);
}

Event launch_ended_event(Session& session, control::Target& target, const control::LaunchEnd& end) {
  const LaunchShape& shape = target.launch().shape;
  Json data{{"kernel", kernel_data(target.launch())},
            {"outcome", enum_name(end.outcome, {"finished", "faulted", "killed"})}};
  data["kernel"]["number"] = target.number();
  data.update(residency_data(target.execution().residency()));
  if (end.exited) data["exited"] = thread_data(shape, *end.exited);
  if (end.fault) {
    data["error"] = end.fault->what();
    std::string advice = fault_advice(end.fault->what(), session, target);
    if (!advice.empty()) data["advice"] = std::move(advice);
    if (end.fault->thread) data["thread"] = thread_data(shape, *end.fault->thread);
    if (end.fault->address) data["place"] = place_data(target.symbols(), {*end.fault->address});
  }
  session.state<PendingCatches>().forget(target);
  return rendered_event("launch-ended", std::move(data), render_launch_end);
}

Event verified_event(const device::Launch& launch, control::Module& module, const preempt::VerifyReport& report) {
  Json data{{"kernel", kernel_data(launch)},
            {"verdict", enum_name(report.verdict, {"same", "different", "unsteady", "refused"})},
            {"sites", report.sites},
            {"reached", report.reached},
            {"stops", report.stops},
            {"differences", Json::array()}};
  if (!report.reason.empty()) data["reason"] = report.reason;
  if (report.lost) data["lost"] = true;
  for (const auto& [site, what] : report.differences) {
    data["differences"].push_back({{"place", place_data(module.symbols(), {site})}, {"what", what}});
  }
  return rendered_event("verified", std::move(data), render_verified);
}

Event breakpoint_event(const control::BreakpointNews& news) {
  return rendered_event("breakpoint",
                        {{"number", news.number},
                         {"change", enum_name(news.kind, {"bound", "moved", "on-host", "unchecked", "stuck"})},
                         {"message", news.message}},
                        message_line);
}

Event output_event(const Result& result) {
  Json data{{"command", result.command}, {"ok", result.ok()}, {"data", *result.data}};
  if (!result.ok()) data["error"] = result.error;
  return {make_output(std::move(data), result.ok() ? result.coloured : result.error + '\n'), "output"};
}

Event notice_event(const std::string& message) {
  return rendered_event("notice", {{"message", message}}, message_line);
}

Event undebugged_event(const std::string& message) {
  return rendered_event("notice", {{"message", message}, {"undebugged", true}}, message_line);
}

Event fault_event(const std::string& message) {
  return rendered_event("notice", {{"message", message}, {"faulted", true}}, message_line);
}

Event exited_event(const control::Breakpoints& breakpoints, std::optional<int> status) {
  Json data{{"unbound", Json::array()}};
  if (status) data["status"] = *status;
  for (const auto& [number, breakpoint] : breakpoints) {
    if (breakpoint.ignore > 0) data["ignore"][std::to_string(number)] = breakpoint.ignore;
    if (breakpoint.ever_bound) continue;
    data["unbound"].push_back({{"number", number},
                               {"location", breakpoint.location.text()},
                               {"reason", breakpoint.miss.reason},
                               {"near", breakpoint.miss.near}});
  }
  return rendered_event("exited", std::move(data), render_exited);
}

std::string miss_text(const control::Miss& miss) {
  return (miss.reason.empty() ? "" : " " + miss.reason) + did_you_mean(miss.near);
}

}  // namespace warpstop::commands
