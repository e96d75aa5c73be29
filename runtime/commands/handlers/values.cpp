// The commands that show and change values, registers and memory.
#include "runtime/commands/handlers/gdb_settings.h"
#include "runtime/commands/parse/arguments.h"
#include "runtime/commands/parse/table.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

template <bool kRecords>
api::Request parse_print(std::string_view arguments) {
  const api::Format format = take_format(arguments);
  return api::Evaluate{
      .expression = std::string(kRecords && arguments.empty() ? "$" : arguments), .format = format, .record = kRecords};
}

api::Request parse_assignment(std::string_view text) {
  return api::Evaluate{.expression = std::string(text), .assignment = api::Assignment::kRequired};
}

/// gdb lets `var` go unsaid, so this also gets every setting that the table lacks.
api::Request parse_set(std::string_view arguments) {
  if (arguments.find('=') == arguments.npos && accept_gdb_setting(arguments)) return api::Settings();
  if (arguments.find_first_of("=$") != arguments.npos) return parse_assignment(arguments);
  if (arguments.empty()) throw Error("\"set\" needs a setting or an assignment. Try \"help set\".");
  std::string group = "set";
  std::string_view word = take_word(arguments);
  if (const std::string longer = fmt::format("set {}", word); !command_table().words_after(longer).empty()) {
    group = longer;
    word = take_word(arguments);
  }
  const std::string offer = did_you_mean(near_names(word, command_table().words_after(group)));
  throw Error("Undefined {} command: \"{}\".{}", group, printable(word), offer.empty() ? " Try \"help\"." : offer);
}

api::Request parse_print_elements(std::string_view limit) {
  return api::Settings{.elements = limit == "unlimited" ? 0 : parse_number(limit, "number of elements")};
}

template <bool kArguments>
api::Request parse_variables(std::string_view arguments) {
  if (!arguments.empty()) throw Error("This command takes no arguments. To see one variable, use \"print\".");
  return api::ListVariables{.arguments = kArguments};
}

api::Request parse_display(std::string_view arguments) {
  if (arguments.empty()) return api::UseDisplays{};
  const api::Format format = take_format(arguments);
  return api::UseDisplays{api::DisplayAction::kAdd, std::string(arguments), format};
}

api::Request parse_undisplay(std::string_view list) {
  api::UseDisplays request{api::DisplayAction::kRemove};
  while (!list.empty()) request.numbers.push_back(parse_number(take_word(list), "display number"));
  return request;
}

api::Request parse_examine(std::string_view arguments) {
  constexpr std::string_view kUnits = "bhwg";
  api::Examine request;
  if (arguments.empty()) return request;
  const std::string_view format = arguments.starts_with('/') ? take_word(arguments).substr(1) : "";
  const std::string_view digits = format.substr(0, format.find_first_not_of("0123456789"));
  request.count = digits.empty() ? 1 : parse_number(digits, "count", api::Examine::kMostItems);
  for (const char letter : format.substr(digits.size())) {
    if (const size_t power = kUnits.find(letter); power != kUnits.npos) {
      request.unit = uint64_t{1} << power;
    } else if (letter == 'i' || api::kFormatLetters.find(letter) != kUnits.npos) {
      request.format = letter;
    } else {
      throw Error("Undefined output format \"{}\": use a count, a letter of {}i and a size of {}.", printable(format),
                  api::kFormatLetters, kUnits);
    }
  }
  request.address = api::unless_empty(std::string(arguments));
  return request;
}

api::Request parse_registers(std::string_view list) {
  api::ListRegisters request;
  while (!list.empty()) {
    const std::string_view word = take_word(list);
    request.names.emplace_back(word.substr(word.starts_with('$') ? 1 : 0));
  }
  return request;
}

api::Request parse_across(std::string_view arguments) {
  const api::Format format = take_format(arguments);
  const auto [expression, filter] = split_condition(arguments);
  return api::SurveyThreads{{}, std::string(expression), filter, format};
}

void add_commands_on_expressions(Table& table) {
  const auto add = [&](Command command) {
    command.completes = api::Subject::kExpression;
    table.add(std::move(command));
  };
  add({.name = "print",
       .aliases = {"p", "inspect", "call"},
       .usage = "[/FORMAT] [EXPR]",
       .summary = "Show the value of an expression in the focus thread.",
       .help = "EXPR is C, with threadIdx and its kin, $R4, $P0, $UR4, $pc, a[i]@n, casts such as\n"
               "(@shared float*)0x400, and earlier results as $1, $2 and so on.\n"
               "FORMAT is x (hex), z (padded hex), d, u, o, t (binary), c (character), a (address) or f (float).",
       .repeat = Repeat::kSame,
       .parse = parse_print<true>});
  add({.name = "output",
       .usage = "[/FORMAT] EXPR",
       .summary = "Like print, but show only the value, and keep it out of the history.",
       .parse = parse_print<false>});
  add({.name = "set variable",
       .usage = "TARGET = EXPR",
       .summary = "Change a variable, a register or memory.",
       .help = "The kernel resumes with the new value. A kernel parameter that the code never assigns is one value\n"
               "for all threads. $NAME makes a variable of the debugger's own.",
       .parse = parse_assignment});
  add({.name = "whatis",
       .usage = "EXPR|TYPE",
       .summary = "Show the name of an expression's type.",
       .parse = [](auto text) {
         return api::TypeOf{{}, std::string(text)};
       }});
  add({.name = "ptype", .usage = "EXPR|TYPE", .summary = "Show a type with its members.", .parse = [](auto text) {
         return api::TypeOf{.expression = std::string(text), .expand = true};
       }});
  add({.name = "info allocation",
       .usage = "EXPR",
       .summary = "Show the allocation or the tensor that a pointer leads into, and where it was made.",
       .parse = [](auto text) {
         return api::FindAllocation{{}, std::string(text)};
       }});
  add({.name = "x",
       .usage = "[/NFU] [ADDRESS]",
       .summary = "Examine memory.",
       .help = "N is a count. F is a format as for print, s (string) or i (instruction, as in x/4i $pc).\n"
               "U is the size of each item: b, h, w or g for 1, 2, 4 or 8 bytes.\n"
               "A plain number is a generic address; for another space, cast it: x/4fw (@shared float*)0x400.\n"
               "What is left out goes on from the last x.",
       .repeat = Repeat::kWithoutArguments,
       .parse = parse_examine});
  add({.name = "across",
       .usage = "[/FORMAT] EXPR [if EXPR]",
       .summary = "Show an expression in every saved thread.",
       .help = "Up to 64 threads give a table. More give the minimum, the maximum, the mean, the count of NaNs and\n"
               "a histogram. Local names are those of the selected frame's function; each thread has them as they\n"
               "are where it stopped. Threads that have no value are counted, with the reason.",
       .parse = parse_across});
  add({.name = "display",
       .aliases = {"disp"},
       .usage = "[/FORMAT] [EXPR]",
       .summary = "Show an expression at each stop where its names are in scope.",
       .help = "FORMAT is as for print, or i or s as for x. With no EXPR, show all of them now.",
       .parse = parse_display});
}

}  // namespace

void add_value_commands(Table& table) {
  table.topic = "Values";
  add_commands_on_expressions(table);
  table.add({.name = "undisplay",
             .aliases = {"delete display"},
             .usage = "[NUMBER...]",
             .summary = "Remove some displays, or all.",
             .parse = parse_undisplay});
  table.add({.name = "info display",
             .summary = "List the displays.",
             .request = api::UseDisplays{api::DisplayAction::kList}});
  table.add({.name = "set", .usage = "TARGET = EXPR", .summary = "The same as set variable.", .parse = parse_set});
  table.add({.name = "set print elements",
             .usage = "N|unlimited",
             .summary = "Limit the elements of arrays and strings that are shown (200 at first).",
             .parse = parse_print_elements});
  table.add({.name = "set print pretty",
             .usage = "[on|off]",
             .summary = "Show each member of a struct on a line of its own.",
             .parse = [](auto value) { return api::Settings{.pretty = parse_switch(value)}; },
             .keywords = {"off", "on"}});
  table.add({.name = "info locals",
             .summary = "Show the selected frame's local variables.",
             .parse = parse_variables<false>});
  table.add({.name = "info args",
             .summary = "Show the selected frame's arguments.",
             .help = "With -lineinfo they are inferred from the source. A kernel's are also arg0, arg1 and so on.",
             .parse = parse_variables<true>});
  table.add({.name = "info registers",
             .aliases = {"info r", "info all-registers"},
             .usage = "[NAME...]",
             .summary = "Show the focus thread's registers, as the selected frame sees them.",
             .parse = parse_registers});
}

}  // namespace warpstop::commands
