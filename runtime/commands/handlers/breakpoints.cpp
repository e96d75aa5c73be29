// The commands for breakpoints, catchpoints and watchpoints.
#include <charconv>
#include <sstream>

#include "runtime/commands/parse/arguments.h"
#include "runtime/commands/parse/table.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using api::CatchKind;

uint32_t breakpoint_number(std::string_view word) { return parse_number(word, "A breakpoint number"); }

/// A list such as `1 3-5`.
api::Numbers parse_numbers(std::string_view list) {
  api::Numbers numbers;
  while (!list.empty()) {
    const std::string_view word = take_word(list);
    const size_t dash = word.find('-', 1);
    api::NumberRange& range = numbers.emplace_back(api::NumberRange{breakpoint_number(word.substr(0, dash))});
    if (dash != word.npos) range.last = breakpoint_number(word.substr(dash + 1));
    if (range.last && range.last < range.first) throw Error("The range {} runs backwards.", word);
  }
  return numbers;
}

template <bool kTemporary>
api::Request parse_break(std::string_view arguments) {
  const auto [where, condition] = split_condition(arguments);
  return api::SetBreakpoint{.location = parse_location(where), .condition = condition, .temporary = kTemporary};
}

api::Request parse_condition(std::string_view arguments) {
  return api::SetCondition{breakpoint_number(take_word(arguments)), api::unless_empty(std::string(arguments))};
}

api::Request parse_ignore(std::string_view arguments) {
  return api::ChangeBreakpoints{.numbers = {{breakpoint_number(take_word(arguments))}},
                                .ignore = parse_number(arguments, "The count", UINT64_MAX)};
}

api::Request parse_commands(std::string_view arguments) {
  std::istringstream block{std::string(arguments)};
  std::string list;
  std::getline(block, list);
  std::vector<std::string> lines;
  for (std::string line; std::getline(block, line);) lines.push_back(line);
  return api::ChangeBreakpoints{.numbers = parse_numbers(list), .newest = list.empty(), .commands = lines};
}

template <bool kEnabled>
api::Request parse_enabling(std::string_view list) {
  return api::ChangeBreakpoints{.numbers = parse_numbers(list), .enabled = kEnabled};
}

double parse_hang_limit(std::string_view word) {
  double seconds = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), seconds);
  if (error == std::errc() && end == word.end() && api::Catch::allows_seconds(seconds)) return seconds;
  throw Error("\"catch hang\" takes a number of seconds from {} to {}{}.", api::Catch::kFewestSeconds,
              api::Catch::kMostSeconds, word.empty() ? "" : fmt::format(", not \"{}\"", printable(word)));
}

/// Takes `in` or `not in` off the front of a text. None if it begins with neither; else whether it was `in`.
std::optional<bool> take_kernel_clause(std::string_view& text) {
  std::string_view rest = text, word = take_word(rest);
  const bool included = word != "not";
  if (!included) word = take_word(rest);
  if (word != "in") return std::nullopt;
  text = rest;
  return included;
}

/// A kernel's name can hold spaces, so it runs up to the next clause.
std::string take_kernel_pattern(std::string_view& text) {
  const std::string_view all = text;
  for (std::string_view ahead = text; !text.empty() && !take_kernel_clause(ahead); ahead = text) take_word(text);
  return std::string(trim(text.empty() ? all : all.substr(0, text.data() - all.data())));
}

void read_kernel_clauses(std::string_view text, api::Catch& wanted) {
  while (!text.empty()) {
    const std::optional<bool> included = take_kernel_clause(text);
    if (!included) {
      throw Error("\"catch {0}\" does not take \"{1}\". See \"help catch {0}\".", name_of(wanted.kind),
                  printable(take_word(text)));
    }
    std::string pattern = take_kernel_pattern(text);
    if (pattern.empty()) throw Error("A kernel's name must follow \"{}\".", *included ? "in" : "not in");
    if (*included && wanted.kernels.empty()) {
      wanted.kernels = std::move(pattern);
    } else {
      (*included ? wanted.more_kernels : wanted.skipped).push_back(std::move(pattern));
    }
  }
}

void take_nan_options(std::string_view& text, api::Catch& wanted) {
  for (std::string_view rest = text;; text = rest) {
    const std::string_view word = take_word(rest);
    if (word != "only" && word != "stored") return;
    wanted.infinities &= word != "only";
    wanted.stored |= word == "stored";
  }
}

template <CatchKind kKind>
api::Request parse_catch(std::string_view arguments) {
  if (kKind == CatchKind::kAssert && (arguments == "off" || arguments == "on")) {
    return api::Settings{.catch_assert = arguments == "on"};
  }
  auto [options, condition] = split_condition(arguments);
  api::Catch wanted{.kind = kKind, .seconds = kKind == CatchKind::kHang ? parse_hang_limit(take_word(options)) : 0};
  if (kKind == CatchKind::kNan) take_nan_options(options, wanted);
  read_kernel_clauses(options, wanted);
  return api::SetBreakpoint{.catches = wanted, .condition = condition};
}

template <CatchKind kKind>
api::Request parse_watch(std::string_view arguments) {
  // Every watchpoint is on a location, so gdb's option for that changes nothing.
  if (std::string_view rest = arguments, word = take_word(rest); word == "-l" || word == "-location") arguments = rest;
  const auto [text, condition] = split_condition(arguments);
  return api::SetBreakpoint{.catches = {{.kind = kKind, .expression = std::string(text)}}, .condition = condition};
}

void add_commands_on_locations(Table& table) {
  const auto add = [&](Command command) {
    command.completes = api::Subject::kLocation;
    table.add(std::move(command));
  };
  add({.name = "break",
       .aliases = {"b", "br"},
       .usage = "[LOCATION] [if EXPR]",
       .summary = "Stop at a place in a kernel.",
       .help = "LOCATION is [FILE:]LINE, [FILE:]FUNCTION or FUNCTION+0xOFFSET; with none, it is where the selected\n"
               "frame is. It binds in every module, instantiation and inlined copy, and is pending until a module\n"
               "has it. A line with no code stands for the next line of its function that has some.\n"
               "A pattern, such as `*gemm*`, stands for each kernel whose name it fits.\n"
               "In a stop, +N and -N count lines from the selected frame's.\n"
               "The GPU tests EXPR in each thread, so a false condition causes no stop. You are told if only the\n"
               "host can test it. A condition that fails, as on a bad address, stops and says why.\n"
               "Where its names exist at only some of a kernel's places, it stops at those, and names the others.\n"
               "One stop reports all the threads that hit a breakpoint before the kernel had left the GPU.",
       .parse = parse_break<false>});
  add({.name = "tbreak",
       .aliases = {"tb"},
       .usage = "[LOCATION] [if EXPR]",
       .summary = "Set a breakpoint that is deleted at its first stop.",
       .parse = parse_break<true>});
  add({.name = "rbreak",
       .usage = "[FILE:]REGEX",
       .summary = "Set a breakpoint on each function whose name holds a match.",
       .help = "REGEX is a basic regular expression, as for grep. If no loaded function fits, as before `run`, it\n"
               "sets one pending breakpoint, which binds to all that fit as their modules are loaded.",
       .parse = [](auto regex) {
         return api::SetBreakpoint{{api::LocationKind::kRegex, std::string(regex)}};
       }});
  add({.name = "clear",
       .usage = "[LOCATION]",
       .summary = "Delete the breakpoints at a place, or where the selected frame is.",
       .parse = [](auto text) { return api::ChangeBreakpoints{.at = parse_location(text), .remove = true}; }});
  add({.name = "catch memory",
       .usage = "[in KERNEL] [not in KERNEL] [if EXPR]",
       .summary = "Stop before an access that is out of bounds or misaligned.",
       .help =
           "It checks global, shared and local memory in every kernel, or in those that KERNEL names, in which `*`\n"
           "stands for any text. Then `skip` or `redirect` the access; a plain `continue` lets it happen.\n"
           "`not in` leaves kernels out. Both can be given several times, in every `catch`.\n"
           "Accesses that it cannot check are named once. Catchpoints and watchpoints are numbered with the\n"
           "breakpoints, and the same commands change them.",
       .parse = parse_catch<CatchKind::kMemory>});
  add({.name = "catch nan",
       .usage = "[stored] [only] [in KERNEL] [not in KERNEL] [if EXPR]",
       .summary = "Stop before arithmetic that makes a NaN or an infinity.",
       .help =
           "That is an instruction that makes an infinity of finite operands, or a NaN of operands that are not NaNs.\n"
           "With `only`, infinities pass. With `stored`, it stops only where one is stored to global memory, and\n"
           "names the instruction that made it or the address that it was loaded from. Constants and masks pass.",
       .parse = parse_catch<CatchKind::kNan>});
  add({.name = "catch race",
       .usage = "[in KERNEL] [not in KERNEL] [if EXPR]",
       .summary = "Stop at an access that races with another thread's.",
       .parse = parse_catch<CatchKind::kRace>});
  add({.name = "catch unwritten",
       .usage = "[in KERNEL] [not in KERNEL] [if EXPR]",
       .summary = "Stop before a read of memory that nothing has written.",
       .parse = parse_catch<CatchKind::kUnwritten>});
  add({.name = "catch sync",
       .usage = "[in KERNEL] [not in KERNEL] [if EXPR]",
       .summary = "Stop before a barrier, a shuffle or a vote that is misused.",
       .parse = parse_catch<CatchKind::kSync>});
  add({.name = "catch assert",
       .usage = "[in KERNEL] [not in KERNEL] [if EXPR] | off | on",
       .summary = "Stop at a failing assert(), a __trap() or a __brkpt().",
       .help =
           "A kernel that is debugged for any other reason stops at these too, unless you give `catch assert off`.\n"
           "`skip` goes past them; a plain `continue` lets them end the launch.",
       .parse = parse_catch<CatchKind::kAssert>});
  add({.name = "catch hang",
       .usage = "SECONDS [in KERNEL] [not in KERNEL]",
       .summary = "Stop a kernel that has run for so long, and show who waits for what.",
       .help = "The time counts from the launch, or from its last stop.",
       .parse = parse_catch<CatchKind::kHang>});
}

void add_watch_commands(Table& table) {
  const auto add = [&](Command command) {
    command.usage = "EXPR [if EXPR]";
    command.completes = api::Subject::kExpression;
    table.add(std::move(command));
  };
  add({.name = "watch",
       .summary = "Stop before a thread changes some global or shared memory.",
       .help =
           "EXPR is a variable, an element or a range such as `a[0]@64`. Its address is taken once: in the selected\n"
           "frame, or with no stop at the first launch that gives it a meaning. Global memory is watched in every\n"
           "kernel, and shared memory in every block of its own kernel.\n"
           "In the condition `$old` and `$new` are the element's values, and EXPR itself stands for `$new`.",
       .parse = parse_watch<CatchKind::kWatch>});
  add({.name = "rwatch",
       .summary = "Stop before a thread reads some global or shared memory.",
       .parse = parse_watch<CatchKind::kRwatch>});
  add({.name = "awatch",
       .summary = "Stop before a thread reads or writes some global or shared memory.",
       .parse = parse_watch<CatchKind::kAwatch>});
}

void add_commands_on_numbers(Table& table) {
  const auto add = [&](Command command) {
    command.completes = api::Subject::kBreakpoint;
    if (command.numbers == 0) command.numbers = kEveryArgument;
    table.add(std::move(command));
  };
  add({.name = "condition",
       .aliases = {"cond"},
       .usage = "NUMBER [EXPR]",
       .summary = "Set or remove a breakpoint's condition.",
       .parse = parse_condition,
       .numbers = 1});
  add({.name = "ignore",
       .usage = "NUMBER COUNT",
       .summary = "Do not stop for a breakpoint's next COUNT hits.",
       .help = "Each thread that hits counts once, so a whole warp uses up 32. The host does the counting: a\n"
               "condition is far quicker.",
       .parse = parse_ignore});
  add({.name = "commands",
       .usage = "[NUMBER...]",
       .summary = "Give the commands to run when a breakpoint stops.",
       .help = "The commands follow, one a line, up to a line that says `end`. With no NUMBER they are for the\n"
               "newest breakpoint. They run once a stop, with the focus on a thread that hit. A first line `silent`\n"
               "hides the stop. A command that resumes ends the list, and takes effect only if every breakpoint\n"
               "that was hit has one. They can hold `if`, `while` and your own commands, but no `shell`.",
       .parse = parse_commands,
       .flow = Flow::kTakesLines});
  add({.name = "delete",
       .aliases = {"d", "delete breakpoints"},
       .usage = "[NUMBER...]",
       .summary = "Delete some breakpoints, or all.",
       .help = "Here and in the other lists of numbers, `2-5` is a range, and $bpnum is the newest breakpoint.",
       .parse = [](auto list) { return api::ChangeBreakpoints{.numbers = parse_numbers(list), .remove = true}; }});
  add({.name = "enable",
       .aliases = {"enable breakpoints"},
       .usage = "[NUMBER...]",
       .summary = "Enable some breakpoints, or all.",
       .parse = parse_enabling<true>});
  add({.name = "disable",
       .aliases = {"dis", "disa", "disable breakpoints"},
       .usage = "[NUMBER...]",
       .summary = "Disable some breakpoints, or all.",
       .parse = parse_enabling<false>});
  add({.name = "info breakpoints",
       .aliases = {"info b"},
       .usage = "[NUMBER...]",
       .summary = "List the breakpoints, with their places and hit counts.",
       .help = "Each thread that reaches a breakpoint with its condition true is one hit.",
       .parse = [](auto list) { return api::ListBreakpoints{parse_numbers(list)}; }});
  add({.name = "info watchpoints",
       .usage = "[NUMBER...]",
       .summary = "List only the watchpoints.",
       .parse = [](auto list) {
         return api::ListBreakpoints{parse_numbers(list), true};
       }});
}

}  // namespace

void add_breakpoint_commands(Table& table) {
  table.topic = "Breakpoints";
  add_commands_on_locations(table);
  add_watch_commands(table);
  add_commands_on_numbers(table);
}

}  // namespace warpstop::commands
