#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "runtime/commands/breakpoint_data.h"
#include "runtime/commands/catch_reports.h"
#include "runtime/commands/fault_advice.h"
#include "runtime/commands/locations.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/values.h"
#include "runtime/control/catching/remedies.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using control::Catchpoint;

/// `words` is the command that would set it again, without its condition.
Json add_catchpoint(Session& session, Catchpoint catchpoint, std::string words,
                    std::optional<std::string_view> condition) {
  const auto is_catchpoint = [](const auto& entry) { return entry.second.catchpoint.has_value(); };
  if (std::ranges::count_if(session.debugger().breakpoints(), is_catchpoint) >= ptrdiff_t{Catchpoint::kMostAtOnce}) {
    throw Error("There can be at most {} catchpoints and watchpoints. One watchpoint can cover a range, as in a[0]@64.",
                Catchpoint::kMostAtOnce);
  }
  control::Breakpoint breakpoint{.location = {.name = std::move(words)}};
  breakpoint.ever_bound = !catchpoint.is_watch() || catchpoint.watched;
  breakpoint.miss.reason = "No kernel has had it in global or shared memory at its start.";
  breakpoint.catchpoint = std::move(catchpoint);
  if (condition) breakpoint.condition = read_condition(session, *condition, breakpoint);
  return breakpoint_data(session, session.debugger().add_breakpoint(std::move(breakpoint)));
}

std::chrono::duration<double> parse_hang_limit(std::string_view word) {
  constexpr double kShortest = 0.001, kLongest = 1e6;
  double seconds = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), seconds);
  if (error != std::errc() || end != word.end() || !(seconds >= kShortest && seconds <= kLongest)) {
    throw Error("\"catch hang\" takes a number of seconds from {} to {}{}.", kShortest, kLongest,
                word.empty() ? "" : fmt::format(", not \"{}\"", printable(word)));
  }
  return std::chrono::duration<double>(seconds);
}

template <Catchpoint::Kind kKind>
Json set_catchpoint(Session& session, std::string_view arguments) {
  const std::string name = fmt::format("catch {}", catch_name(kKind));
  if (kKind == Catchpoint::Kind::kAssert && (arguments == "off" || arguments == "on")) {
    session.debugger().change_settings([&](control::Settings& settings) { settings.catch_assert = arguments == "on"; });
    return {{"default", arguments == "on"}};
  }
  const auto [options, condition] = split_condition(arguments);
  Catchpoint catchpoint{.kind = kKind};
  std::string_view rest = options, word = take_word(rest);
  if (kKind == Catchpoint::Kind::kHang) {
    catchpoint.limit = parse_hang_limit(word);
    word = take_word(rest);
  }
  if (kKind == Catchpoint::Kind::kNan && word == "only") {
    catchpoint.infinities = false;
    word = take_word(rest);
  }
  if (word == "in" && rest.empty()) throw Error("A kernel's name must follow \"in\".");
  if (word != "in" && !word.empty())
    throw Error("\"{0}\" does not take \"{1}\". See \"help {0}\".", name, printable(word));
  catchpoint.kernels = rest;
  return add_catchpoint(session, std::move(catchpoint), options.empty() ? name : fmt::format("{} {}", name, options),
                        condition);
}

std::string render_catchpoint(const Json& data) {
  if (data.contains("default")) return "";
  return fmt::format(
      "Catchpoint {} ({}).\n{}", data.value("number", 0U), data.value("location", "").substr(std::size("catch")),
      data["kind"] != "memory" ? ""
                               : "A caching allocator hides overruns within its segments. PyTorch's is off "
                                 "with PYTORCH_NO_CUDA_MEMORY_CACHING=1.\n");
}

template <Catchpoint::Kind kKind>
Json set_watchpoint(Session& session, std::string_view arguments) {
  // Every watchpoint is on a location, so gdb's option for that changes nothing.
  if (std::string_view rest = arguments, word = take_word(rest); word == "-l" || word == "-location") arguments = rest;
  const auto [text, condition] = split_condition(arguments);
  Catchpoint watchpoint{.kind = kKind,
                        .expression = std::make_shared<const expression::Expression>(parse_expression(text))};
  if (session.is_stopped()) {
    control::Target& target = session.target();
    watchpoint.watched =
        control::find_watched(*watchpoint.expression, target, session.debugger().history(), target.frame());
  }
  return add_catchpoint(session, std::move(watchpoint), fmt::format("{} {}", catch_name(kKind), text), condition);
}

std::string render_watchpoint(const Json& data) {
  const std::string title = catch_title({{"number", data["number"]}, {"caught", data}});
  const std::string expression = printable(data.value("expression", ""));
  if (data["pending"] == true) return fmt::format("{} ({}) pending.\n", title, expression);
  return fmt::format("{}: {} ({} at {}{})\n", title, expression, counted(data["size"].get<uint64_t>(), "byte"),
                     watched_address_text(data), data["space"] == "shared" ? ", in every block" : "");
}

Json skip_access(Session& session, std::string_view arguments) {
  require_no_arguments("skip", arguments);
  control::Target& target = session.target();
  control::Debugger& debugger = session.debugger();
  const uint64_t threads = control::skip_caught(target, debugger.stop_report().value(), debugger.catcher());
  session.state<PendingCatches>().forget(target);
  return {{"threads", threads}};
}

Json redirect_access(Session& session, std::string_view arguments) {
  const expression::Expression address = parse_expression(arguments);
  control::Target& target = session.target();
  control::Debugger& debugger = session.debugger();
  const uint64_t threads =
      control::redirect_caught(target, debugger.stop_report().value(), debugger.catcher(), address, debugger.history());
  session.state<PendingCatches>().forget(target);
  return {{"threads", threads}};
}

void add_catchpoint_setters(Table& table) {
  const auto add = [&](Command command) {
    command.topic = Topic::kBreakpoints;
    command.render = render_catchpoint;
    command.complete = complete_location;
    table.add(std::move(command));
  };
  add({.name = "catch memory",
       .usage = "[in KERNEL] [if EXPR]",
       .summary = "Stop before an access that is out of bounds or misaligned.",
       .help =
           "It checks global, shared and local memory in every kernel, or in those that KERNEL names, in which `*`\n"
           "stands for any text. Then `skip` or `redirect` the access; a plain `continue` lets it happen.\n"
           "Accesses that it cannot check are named once. Catchpoints and watchpoints are numbered with the\n"
           "breakpoints, and the same commands change them.",
       .run = set_catchpoint<Catchpoint::Kind::kMemory>});
  add({.name = "catch nan",
       .usage = "[only] [in KERNEL] [if EXPR]",
       .summary = "Stop before arithmetic that makes a NaN or an infinity.",
       .help = "That is a float or double instruction that makes an infinity of finite operands, or a NaN of operands\n"
               "that are not NaNs. With `only`, infinities pass.",
       .run = set_catchpoint<Catchpoint::Kind::kNan>});
  add({.name = "catch assert",
       .usage = "[in KERNEL] [if EXPR] | off | on",
       .summary = "Stop at a failing assert(), a __trap() or a __brkpt().",
       .help =
           "A kernel that is debugged for any other reason stops at these too, unless you give `catch assert off`.\n"
           "`skip` goes past them; a plain `continue` lets them end the launch.",
       .run = set_catchpoint<Catchpoint::Kind::kAssert>});
  add({.name = "catch hang",
       .usage = "SECONDS [in KERNEL]",
       .summary = "Stop a kernel that has run for so long, and show who waits for what.",
       .help = "The time counts from the launch, or from its last stop.",
       .run = set_catchpoint<Catchpoint::Kind::kHang>});
}

void add_watchpoint_setters(Table& table) {
  const auto add = [&](Command command) {
    command.topic = Topic::kBreakpoints;
    command.usage = "EXPR [if EXPR]";
    command.render = render_watchpoint;
    command.complete = complete_expression;
    table.add(std::move(command));
  };
  add({.name = "watch",
       .summary = "Stop before a thread changes some global or shared memory.",
       .help =
           "EXPR is a variable, an element or a range such as `a[0]@64`. Its address is taken once: in the selected\n"
           "frame, or with no stop at the first launch that gives it a meaning. Global memory is watched in every\n"
           "kernel, and shared memory in every block of its own kernel.\n"
           "In the condition `$old` and `$new` are the element's values, and EXPR itself stands for `$new`.",
       .run = set_watchpoint<Catchpoint::Kind::kWrite>});
  add({.name = "rwatch",
       .summary = "Stop before a thread reads some global or shared memory.",
       .run = set_watchpoint<Catchpoint::Kind::kRead>});
  add({.name = "awatch",
       .summary = "Stop before a thread reads or writes some global or shared memory.",
       .run = set_watchpoint<Catchpoint::Kind::kAccess>});
}

}  // namespace

void add_catch_commands(Table& table) {
  add_catchpoint_setters(table);
  add_watchpoint_setters(table);
  table.add({.name = "skip",
             .topic = Topic::kRunning,
             .summary = "Move the caught threads past their bad access, trap or assertion.",
             .help = "A load gives them zero. Nothing runs until you continue.",
             .run = skip_access,
             .render = [](const Json& data) {
               return fmt::format("Skipped in {}.\n", counted(data["threads"].get<uint64_t>(), "thread"));
             }});
  table.add({.name = "redirect",
             .topic = Topic::kRunning,
             .usage = "ADDRESS",
             .summary = "Give the caught threads' bad access another address.",
             .help =
                 "ADDRESS is evaluated in each of them, as in `redirect &a[i - 1]`; `$address` is the bad one, as a\n"
                 "pointer to bytes. Setting the index would come too late: the address is already in a register.\n"
                 "Later accesses that use that register move with it.",
             .run = redirect_access,
             .render =
                 [](const Json& data) {
                   return fmt::format("Redirected in {}.\n", counted(data["threads"].get<uint64_t>(), "thread"));
                 },
             .complete = complete_expression});
}

}  // namespace warpstop::commands
