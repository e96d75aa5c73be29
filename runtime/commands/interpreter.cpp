#include "runtime/commands/interpreter.h"

#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <utility>

#include "runtime/commands/events.h"
#include "runtime/commands/fault_advice.h"
#include "runtime/commands/text.h"
#include "support/exceptions.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

Result empty_result(std::string_view command = "") { return {make_output({}, ""), std::string(command)}; }

Result failed_result(std::string_view command, std::string error) {
  Result result = empty_result(command);
  result.error = std::move(error);
  return result;
}

Result unfinished_result() {
  Result result = empty_result("commands");
  result.more = true;
  return result;
}

/// Takes the `&` off a command that is to be done at once.
bool take_ampersand(std::string_view& arguments) {
  if (!arguments.ends_with('&')) return false;
  arguments = trim(arguments.substr(0, arguments.size() - 1));
  return true;
}

}  // namespace

Interpreter::Interpreter(control::Scheduler& scheduler, control::Host& host, Outlets outlets)
    : scheduler_(scheduler), outlets_(std::move(outlets)), debugger_(scheduler, *this), session_(debugger_, host) {
  session_.publish = outlets_.event;
}

void Interpreter::execute(Dialogue& dialogue, std::string_view line,
                          const std::function<void(const Result&)>& deliver) {
  Result result;
  try {
    result = interpret(dialogue, line);
  } catch (const std::exception& failure) {
    result = failed_result("", message_of(failure));
  }
  const std::function<void()> then = std::exchange(session_.after_result, nullptr);
  deliver(result);
  if (then) then();
}

Result Interpreter::interpret(Dialogue& dialogue, std::string_view line) {
  line = trim(line.substr(line.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  if (!dialogue.block) {
    dialogue.block = Block::opened_by(line);
  } else if (!dialogue.block->add(line)) {
    dialogue.repeat.clear();
    return run_block(*std::exchange(dialogue.block, std::nullopt));
  }
  if (dialogue.block) return unfinished_result();
  if (const std::string reason = why_not_a_line(line); !reason.empty()) throw Error("{}", reason);

  const std::string text = line.empty() ? dialogue.repeat : std::string(line);
  dialogue.repeat.clear();
  if (text.empty() || text.starts_with('#')) return empty_result();
  auto [command, arguments] = command_table().find(text);
  const bool waits = command->flow == Flow::kRuns && !take_ampersand(arguments);
  Result result = call(*command, arguments);
  if (result.ok() && command->repeat != Repeat::kNo) {
    dialogue.repeat = command->repeat == Repeat::kSame ? text : command->name;
  }
  return waits && result.ok() ? wait_for_program(std::move(result)) : result;
}

Result Interpreter::run_block(const Block& block) {
  if (!block.refusal().empty()) return failed_result("", block.refusal());
  const auto [command, first] = command_table().find(block.lines().front());
  std::string arguments = std::string(first) + '\n';
  for (const std::string& line : std::span(block.lines()).subspan(1)) arguments += line + '\n';
  return call(*command, arguments);
}

Result Interpreter::call(const Command& command, std::string_view arguments) {
  try {
    const uint32_t last_number = debugger_.last_breakpoint();
    Json data = command.run(session_, arguments);
    if (announces_numbers_ && debugger_.last_breakpoint() != last_number) {
      outlets_.event({make_output({{"number", debugger_.last_breakpoint()}}, ""), "numbered"});
    }
    std::string text = command.render == nullptr ? "" : command.render(data);
    return {make_output(std::move(data), std::move(text)), std::string(command.name)};
  } catch (const std::exception& failure) {
    return failed_result(command.name, message_of(failure));
  }
}

Result Interpreter::wait_for_program(Result result) {
  Json data = *result.data;
  if (!data.contains("state")) {
    const uint64_t before = session_.waits_ended;
    ++waiting_;
    scheduler_.wait_until([&] { return debugger_.is_stopped() || session_.waits_ended != before; });
    --waiting_;
    data["state"] = debugger_.is_stopped() ? "stopped" : session_.program_exited ? "exited" : "running";
  }
  if (debugger_.is_stopped()) data["stop"] = *last_stop_.data;
  if (session_.program_exited && exit_status_) data["status"] = *exit_status_;
  result.data = std::make_shared<const Json>(std::move(data));
  return result;
}

std::vector<std::string> Interpreter::complete(std::string_view line) {
  if (line.size() > kLongestLine) return {};
  std::set<std::string> lines;
  const auto offer = [&](std::string_view word, const std::vector<std::string>& candidates) {
    for (const std::string& each : candidates) {
      if (each.starts_with(word)) lines.insert(std::string(line.substr(0, line.size() - word.size())) + each);
    }
  };
  const size_t start = line.find_last_of(" \t") + 1;
  offer(line.substr(start), command_table().words_after(line.substr(0, start)));
  try {
    const auto [command, arguments] = command_table().find(line);
    const bool in_name = arguments.empty() && start < line.size();
    if (command->complete != nullptr && !in_name) {
      const std::string_view typed =
          arguments.empty() ? "" : line.substr(static_cast<size_t>(arguments.data() - line.data()));
      offer(last_word(typed), command->complete(session_, typed));
    }
  } catch (const std::exception&) {  // no command yet, or nothing is stopped: there is just less to offer
  }
  return {lines.begin(), lines.end()};
}

std::vector<Event> Interpreter::current_stop() {
  if (!debugger_.is_stopped()) return {};
  return {stopped_event(session_, *debugger_.stop_report()), held_event()};
}

void Interpreter::program_exited(std::optional<int> status) {
  outlets_.event(launches_.added_to(exited_event(debugger_.breakpoints(), status)));
  debugger_.program_exited();
  exit_status_ = status;
  session_.program_exited = true;
  ++session_.waits_ended;
  scheduler_.wait_until([this] { return waiting_ == 0 || !session_.program_exited; });
}

void Interpreter::shut_down() {
  debugger_.abandon();
  ++session_.waits_ended;
}

// No other task runs between a stop and the end of its breakpoints' commands, so none sees a stop that does not last.
void Interpreter::stopped(control::Target& target, const control::StopReport& report) {
  session_.state<PendingCatches>().note_stop(target, report);
  last_stop_ = {make_output({}, ""), "stopped"};
  try {
    last_stop_ = stopped_event(session_, report);
    outlets_.event(last_stop_);
    run_breakpoint_commands(control::StopReport(report));
  } catch (const std::exception& failure) {  // which must not cost the launch
    notice(fmt::format("A kernel has stopped, but showing that failed: {}", failure.what()));
  }
  if (debugger_.is_stopped()) outlets_.event(held_event());
}

/// The launch goes on only if every breakpoint that was hit says so: one that is meant to stop must not be passed.
void Interpreter::run_breakpoint_commands(const control::StopReport& report) {
  control::Target& target = session_.target();
  const ThreadId focus = target.focus();
  const size_t frame = target.stop_frame();
  std::vector<std::string> resuming;
  for (const control::BreakpointHit& hit : report.hits) {
    if (hit.commands.empty() || !hit.error.empty()) continue;
    target.set_focus(hit.thread, hit.frame);
    if (hit.finding) target.select_frame(hit.finding->frame);
    if (auto line = run_until_resuming(hit)) resuming.push_back(std::move(*line));
    if (!debugger_.is_stopped()) return;
    if (hit.thread != focus) target.set_focus(focus, frame);
  }
  if (resuming.empty() || resuming.size() < report.hits.size() || report.interrupted) return;
  auto [command, arguments] = command_table().find(resuming.front());
  take_ampersand(arguments);
  if (const Result result = call(*command, arguments); !result.ok()) outlets_.event(output_event(result));
}

/// As in gdb, a breakpoint's commands end at an error, and at the first that resumes, which is given back.
std::optional<std::string> Interpreter::run_until_resuming(const control::BreakpointHit& hit) {
  for (const std::string& line : hit.commands) {
    if (line == "silent") continue;
    const auto [command, arguments] = command_table().find(line);
    if (command->flow == Flow::kRuns) return line;
    const Result result = call(*command, arguments);
    outlets_.event(output_event(result));
    if (const auto then = std::exchange(session_.after_result, nullptr)) then();
    if (!result.ok() || !debugger_.is_stopped()) break;
  }
  return std::nullopt;
}

void Interpreter::resumed(control::Target& target) { outlets_.event(resumed_event(target)); }

void Interpreter::launch_ended(control::Target& target, const control::LaunchEnd& end) {
  launches_.latest.ended(target.launch().kernel, end.outcome == control::LaunchEnd::Outcome::kFaulted);
  outlets_.event(launch_ended_event(session_, target, end));
}

void Interpreter::verified(const device::Launch& launch, control::Module& module, const preempt::VerifyReport& report) {
  outlets_.event(verified_event(launch, module, report));
}

void Interpreter::breakpoint_news(const control::BreakpointNews& news) { outlets_.event(breakpoint_event(news)); }

void Interpreter::notice(const std::string& message) { outlets_.event(notice_event(message)); }

void Interpreter::undebugged(const std::string& message) { outlets_.event(undebugged_event(message)); }

}  // namespace warpstop::commands
