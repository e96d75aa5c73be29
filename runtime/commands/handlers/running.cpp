// The commands that run the program forwards and backwards, and the settings for that.
#include "runtime/commands/parse/arguments.h"
#include "runtime/commands/parse/table.h"
#include "support/files.h"
#include "support/sizes.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using api::Action;

constexpr const char* kNeedsStartedProgram =
    "Only a program that the CLI starts has arguments and an environment to set.";

api::Request parse_run(std::string_view arguments) {
  if (!arguments.empty()) throw Error("{}", kNeedsStartedProgram);
  return api::Execute{Action::kRun};
}

template <Action kAction>
api::Request parse_count(std::string_view count) {
  if (count.empty()) return api::Execute{kAction};
  return api::Execute{kAction,
                      parse_number(count, "The count", kAction == Action::kContinue ? UINT64_MAX : UINT32_MAX)};
}

api::Request parse_until(std::string_view where) {
  return api::Execute{Action::kUntil, 1, where.empty() ? std::nullopt : std::optional(parse_location(where))};
}

api::Request parse_advance(std::string_view where) {
  if (where.empty()) throw Error("Argument required (a location).");
  return api::Execute{Action::kAdvance, 1, parse_location(where)};
}

api::Request parse_break_on_launch(std::string_view value) {
  const bool on = value == "application" || value == "all";
  if (!on && value != "none") throw Error("The value must be application, all or none, not \"{}\".", printable(value));
  return api::Settings{.break_on_launch = on};
}

api::Request parse_slice(std::string_view text) {
  constexpr uint64_t kLongestSlice = 3'600'000;
  if (text == "auto") return api::UseSlices{api::Automatic::kAuto};
  if (text.empty()) throw Error("A slice is a number of milliseconds, \"off\" or \"auto\".");
  const uint32_t length = text == "off" ? 0 : parse_number(text, "A slice, in milliseconds,", kLongestSlice);
  return api::UseSlices{length};
}

api::Request parse_summary(std::string_view value) {
  if (value != "on" && value != "off") throw Error("The value must be on or off, not \"{}\".", printable(value));
  return api::Settings{.summary = value == "on"};
}

api::Request parse_record(std::string_view value) {
  if (value.empty() || value == "on" || value == "full") return api::UseRecording{.on = true};
  return api::UseRecording{value == "off" || value == "stop" ? 0 : parse_size(value)};
}

api::Request parse_snapshot(std::string_view arguments) {
  api::SaveSnapshot request;
  while (arguments.starts_with("--")) {
    const std::string_view option = take_word(arguments);
    if (option == "--all") {
      request.all = true;
    } else if (option == "--exclude") {
      request.exclude.push_back(take_path(arguments));
    } else if (option == "--exclude-over") {
      request.exclude_over = std::min(parse_size(take_word(arguments)), request.exclude_over.value_or(UINT64_MAX));
    } else {
      throw Error("\"snapshot\" has no option {}. It has --all, --exclude and --exclude-over.", printable(option));
    }
  }
  const bool quoted = arguments.starts_with('"') || arguments.starts_with('\'');
  request.file = quoted ? take_path(arguments) : std::string(std::exchange(arguments, {}));
  if (request.file.empty() || !arguments.empty() || (!quoted && request.file.find(" --") != arguments.npos)) {
    throw Error("Usage: snapshot [--all] [--exclude EXPR]... [--exclude-over SIZE] FILE");
  }
  return request;
}

api::Request parse_race(std::string_view arguments) {
  api::FindRaces request{.race = arguments != "off"};
  while (request.race && !arguments.empty()) {
    const std::string_view word = take_word(arguments);
    if (word == "runs") {
      request.runs = parse_number(take_word(arguments), "The number of runs");
    } else if (word == "seed") {
      request.seed = parse_number(take_word(arguments), "The seed", UINT64_MAX);
    } else if (word == "launch") {
      request.launch = parse_number(take_word(arguments), "The launch's number", UINT64_MAX);
    } else if (word != "on") {
      throw Error("\"set race\" takes on, off, runs N, seed S and launch N, not \"{}\".", printable(word));
    }
  }
  return request;
}

api::Request parse_schedule(std::string_view seed) {
  if (seed == "off") return api::Settings{.no_schedule = true};
  return api::Settings{.schedule = parse_number(seed, "The seed", UINT64_MAX)};
}

api::Result needs_started_program(std::string_view) { throw Error("{}", kNeedsStartedProgram); }

void add_start_commands(Table& table) {
  const auto add = [&](Command command) {
    command.answer = needs_started_program;
    command.flow = Flow::kInClient;
    table.add(std::move(command));
  };
  add({.name = "set args",
       .usage = "[ARG...]",
       .summary = "Replace the program's arguments, from the next `run` on.",
       .help = "Quotes and backslashes work as in a shell. Redirections, patterns and variables are refused."});
  add({.name = "show args", .summary = "Show the program's arguments."});
  add({.name = "set environment",
       .usage = "NAME [=] VALUE",
       .summary = "Give the program an environment variable, from the next `run` on."});
}

void add_motion_commands(Table& table) {
  const auto add = [&](Command command) {
    if (command.parse && command.usage.empty()) {
      command.usage = "[COUNT]";
      command.numbers = 1;
    }
    command.repeat = Repeat::kSame;
    command.flow = Flow::kRuns;
    table.add(std::move(command));
  };
  add({.name = "continue",
       .aliases = {"c", "cont", "fg"},
       .summary = "Resume all threads, or wait for a program that is running.",
       .help = "With a COUNT, the next COUNT - 1 hits of the breakpoints that caused this stop are ignored.",
       .parse = parse_count<Action::kContinue>});
  add({.name = "step",
       .aliases = {"s"},
       .summary = "Run the focus thread to its next line, entering calls.",
       .help = "In every kind of step only the focus thread's warp runs. At a block barrier the block's other warps\n"
               "are brought along, to just past it. If the thread waits in any other way, its cluster or the whole\n"
               "launch runs until the step ends. A breakpoint that any thread hits ends the step, and the focus\n"
               "stays where it is. It moves to the next live thread only when its own has exited.",
       .parse = parse_count<Action::kStep>});
  add({.name = "next",
       .aliases = {"n"},
       .summary = "Run the focus thread to its next line, over calls.",
       .parse = parse_count<Action::kNext>});
  add({.name = "stepi",
       .aliases = {"si"},
       .summary = "Run one instruction of the focus thread.",
       .help = "The few spans of code that must run as one piece count as one instruction.",
       .parse = parse_count<Action::kStepi>});
  add({.name = "nexti",
       .aliases = {"ni"},
       .summary = "Run one instruction of the focus thread, or a whole call.",
       .parse = parse_count<Action::kNexti>});
  add({.name = "until",
       .aliases = {"u"},
       .usage = "[LOCATION]",
       .summary = "Run the focus thread out of a loop, or to a place.",
       .help = "With no LOCATION it is `next`, but does not stop after a jump backwards. With one, it also stops if\n"
               "the selected frame returns.",
       .parse = parse_until,
       .completes = api::Subject::kLocation});
  add({.name = "advance",
       .usage = "LOCATION",
       .summary = "Run the focus thread to a place, or until the selected frame returns.",
       .help = "Unlike `until`, it also stops there in a recursive call.",
       .parse = parse_advance,
       .completes = api::Subject::kLocation});
  add({.name = "finish",
       .aliases = {"fin"},
       .summary = "Run the focus thread until the selected frame returns.",
       .help = "It shows the value that was returned, as the next of $1, $2 and so on. That is known for a function\n"
               "that is built with -G and not inlined, if it returns plain data of up to 32 bytes.",
       .request = api::Execute{Action::kFinish}});
  add({.name = "reverse-continue",
       .aliases = {"rc"},
       .summary = "Go back to the last stop at a breakpoint, or else to the oldest stop.",
       .help = "The reverse commands restore all threads and device memory as they were at an earlier stop of this\n"
               "launch. The steps also take the focus thread's warp to places in between, by a replay. What the\n"
               "kernel printed stays printed, what others wrote stays written, and hit counts stay as they are.",
       .parse = parse_count<Action::kReverseContinue>});
  add({.name = "reverse-next",
       .aliases = {"rn"},
       .summary = "Go back to the start of a line, passing over calls.",
       .parse = parse_count<Action::kReverseNext>});
  add({.name = "reverse-step",
       .aliases = {"rs"},
       .summary = "Go back to the start of a line, in any call.",
       .parse = parse_count<Action::kReverseStep>});
  add({.name = "reverse-stepi",
       .aliases = {"rsi"},
       .summary = "Go back by one instruction.",
       .parse = parse_count<Action::kReverseStepi>});
}

void add_run_settings(Table& table) {
  table.add({.name = "set cuda break_on_launch",
             .usage = "application|all|none",
             .summary = "Stop at the start of every launch.",
             .parse = parse_break_on_launch,
             .keywords = {"all", "application", "none"}});
  table.add({.name = "set kernels",
             .usage = "[PATTERN...]",
             .summary = "Make kernels interruptible though they hold no breakpoint.",
             .help =
                 "A PATTERN is a kernel's name, in which `*` stands for any text and `?` for any letter. With none,\n"
                 "only kernels that hold a breakpoint are interruptible. It takes effect at the next launch.",
             .parse = [](auto text) { return api::Settings{.kernels = parse_kernel_patterns(text)}; },
             .completes = api::Subject::kLocation});
  table.add({.name = "set slice",
             .usage = "MS|off|auto",
             .summary = "Have kernels leave the GPU every MS milliseconds, and resume by themselves.",
             .help =
                 "A display's watchdog then does not end a long kernel. With MS, every launch is debugged, or with\n"
                 "`set kernels` those that it names and those that hold a breakpoint. With `auto`, the default,\n"
                 "launches that are debugged anyway are sliced at 100 ms if their GPU has a time limit.",
             .parse = parse_slice,
             .keywords = {"auto", "off"}});
  table.add({.name = "show slice",
             .summary = "Show that setting, and how long the debugged launch has stayed on the GPU.",
             .request = api::UseSlices{}});
  table.add({.name = "info launches",
             .summary = "List the kernels that the program has launched, debugged or not.",
             .help = "Each has its counts, shapes and devices. A launch that the driver rejected, or that was only\n"
                     "captured in a graph, is marked so. After a kernel's eighth shape the others share one row.",
             .request = api::CountLaunches{}});
  table.add({.name = "set summary",
             .usage = "on|off",
             .summary = "Show `info launches` when the program exits.",
             .parse = parse_summary,
             .keywords = {"off", "on"}});
  table.add({.name = "set record",
             .aliases = {"record"},
             .usage = "on|off|SIZE",
             .summary = "Turn the reverse-execution history on or off, or give it a budget of memory.",
             .help = "It is on, with 512M. It copies the program's device memory or, if that exceeds the budget, only\n"
                     "the pages that the kernel writes. When the budget is used up, the oldest stops are dropped.",
             .parse = parse_record});
  table.add({.name = "info record",
             .summary = "Show how far back the reverse commands can go.",
             .request = api::UseRecording{}});
  table.add({.name = "set race",
             .usage = "on|off [runs N] [seed S] [launch N]",
             .summary = "Check launches for races instead of debugging them, as `warpstop race` does.",
             .help = "`set kernels` picks the kernels. With `launch N`, only that one of their launches is checked,\n"
                     "counting from 0.",
             .parse = parse_race});
  table.add({.name = "set schedule",
             .usage = "SEED|off",
             .summary = "Run debugged launches in an order that `warpstop race` has found.",
             .help = "It takes effect at the next launch. Breakpoints do not change the order, but steps do.",
             .parse = parse_schedule,
             .keywords = {"off"}});
  table.add({.name = "set launch-log",
             .usage = "FILE",
             .summary = "Log the inputs and outputs of launches. Only `warpstop compare` has a use for it.",
             .parse = [](auto file) { return api::LogLaunches{std::string(file)}; }});
}

}  // namespace

void add_running_commands(Table& table) {
  table.topic = "Running";
  table.add({.name = "run",
             .aliases = {"r"},
             .usage = "[ARG...]",
             .summary = "Start the program.",
             .help = "Any ARGs replace the program's arguments, as after `set args`.\n"
                     "Like every command that sets the program going, it is done at the next stop or at the program's\n"
                     "exit. With `&` at its end it is done at once.",
             .parse = parse_run,
             .flow = Flow::kRuns});
  add_start_commands(table);
  add_motion_commands(table);
  table.add({.name = "interrupt",
             .summary = "Stop the running kernel, as Ctrl-C does.",
             .help =
                 "A kernel is interruptible if it holds a breakpoint or `set kernels` names it. If no such kernel is\n"
                 "running, the next launch stops at its start. Interrupt again to get the prompt back meanwhile.",
             .request = api::Execute{Action::kInterrupt},
             .flow = Flow::kRuns});
  table.add({.name = "wait",
             .summary = "Wait until a kernel is stopped or the program has exited.",
             .help = "It resumes nothing, so a script can use it after `&` or after attaching, whichever came first.",
             .request = api::Execute{Action::kWait},
             .flow = Flow::kRuns});
  table.add({.name = "kill", .aliases = {"k"}, .summary = "End the program.", .request = api::Execute{Action::kKill}});
  table.add({.name = "detach",
             .summary = "Delete all breakpoints and let the program go on by itself.",
             .request = api::Execute{Action::kDetach}});
  table.add({.name = "skip",
             .summary = "Move the caught threads past their bad access, trap or assertion.",
             .help = "A load gives them zero. Nothing runs until you continue.",
             .request = api::Remedy{}});
  table.add({.name = "redirect",
             .usage = "ADDRESS",
             .summary = "Give the caught threads' bad access another address.",
             .help =
                 "ADDRESS is evaluated in each of them, as in `redirect &a[i - 1]`; `$address` is the bad one, as a\n"
                 "pointer to bytes. Setting the index would come too late: the address is already in a register.\n"
                 "Later accesses that use that register move with it.",
             .parse = [](auto address) { return api::Remedy{std::string(address)}; },
             .completes = api::Subject::kExpression});
  table.add(
      {.name = "suppress",
       .summary = "Make the catchpoint that has stopped pass over this place from now on.",
       .help = "The place is the source line, in all its copies, or the instruction if it has no line. For a race or\n"
               "a misused sync, the other side's line goes too. What happens there is no longer checked, so a bad\n"
               "access is made. It works on watchpoints as well. `info breakpoints` lists the places.",
       .request = api::Suppress{}});
  table.add({.name = "snapshot",
             .usage = "[--all] [--exclude EXPR]... [--exclude-over SIZE] FILE",
             .summary = "Write this stop to a file, for `warpstop open`.",
             .help =
                 "The file holds the code, its source, all threads and the device memory that the launch can reach.\n"
                 "--all adds the rest of it. --exclude leaves out the allocation that EXPR points into, and\n"
                 "--exclude-over all that are larger than SIZE, such as 64M.\n"
                 "In FILE, %p is the process id and %r the rank. At a stop made by `set cuda break_on_launch`, the\n"
                 "file also serves as the launch before its first instruction. An existing FILE is replaced only if\n"
                 "it is a snapshot. Ctrl-C cancels the writing.",
             .parse = parse_snapshot});
  add_run_settings(table);
}

}  // namespace warpstop::commands
