// The commands that show source and machine code, and say where source files are.
#include "runtime/commands/parse/arguments.h"
#include "runtime/commands/parse/table.h"
#include "support/files.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

api::Request parse_list(std::string_view arguments) {
  using enum api::ListedLines;
  if (arguments.empty() || arguments == "+") return api::ListSource{kNext};
  if (arguments == "-" || arguments == ".") return api::ListSource{arguments == "-" ? kPrevious : kAround};
  // Not a comma among template arguments or parameters.
  const size_t comma = arguments.rfind(',');
  if (comma == arguments.npos || arguments.find_first_of(">)\"'", comma) != arguments.npos) {
    return api::ListSource{kAround, parse_location(arguments)};
  }
  const auto end = [](std::string_view text) {
    return text.empty() ? std::nullopt : std::optional(parse_location(text));
  };
  return api::ListSource{kRange, end(trim(arguments.substr(0, comma))), end(trim(arguments.substr(comma + 1)))};
}

api::Request parse_substitution(std::string_view arguments) {
  const std::string from = take_path(arguments), to = take_path(arguments);
  if (from.empty() || to.empty() || !arguments.empty()) {
    throw Error("Usage: set substitute-path FROM TO. Put a path that has spaces in quotes.");
  }
  return api::UseSubstitutions{{{from, to}}};
}

api::Request parse_disassemble(std::string_view arguments) {
  if (arguments.starts_with('/')) {
    const std::string_view modifier = take_word(arguments);
    if (modifier != "/s" && modifier != "/m") throw Error("Invalid disassembly modifier {}.", printable(modifier));
  }
  api::Disassemble request;
  const size_t comma = arguments.rfind(',');
  if (const std::string_view length = trim(arguments.substr(comma + 1));
      comma != length.npos && length.starts_with('+')) {
    request.size = parse_number(trim(length.substr(1)), "A length in bytes");
    arguments = trim(arguments.substr(0, comma));
  }
  request.location = parse_location(arguments == "$pc" ? "" : arguments);
  return request;
}

}  // namespace

void add_source_commands(Table& table) {
  table.topic = "Source and code";
  table.add({.name = "list",
             .aliases = {"l"},
             .usage = "[LOCATION | FIRST,LAST | - | .]",
             .summary = "Show source lines.",
             .help =
                 "Alone, it shows ten lines around the selected frame's, and then the next ten each time. `-` shows\n"
                 "the ten before those, and `.` goes back to the frame. FIRST or LAST may be left out.",
             .repeat = Repeat::kWithoutArguments,
             .parse = parse_list,
             .completes = api::Subject::kLocation});
  table.add({.name = "info line",
             .usage = "[LOCATION]",
             .summary = "Show the instructions at which a breakpoint would stop, or the line of an instruction.",
             .parse = [](auto where) { return api::FindPlaces{parse_location(where)}; },
             .completes = api::Subject::kLocation});
  table.add({.name = "info source",
             .summary = "Show where the current source file was compiled, and where it was found.",
             .request = api::CurrentSource{}});
  table.add({.name = "directory",
             .aliases = {"dir"},
             .usage = "[DIR...]",
             .summary = "Look for source files in these directories too; with none, forget them all.",
             .help = "A file that is not where it was compiled is looked for under each directory, newest first, and\n"
                     "last under the program's working directory: by its whole path, then by ever less of it.",
             .parse = [](auto folders) { return api::UseDirectories{std::string(folders)}; }});
  table.add({.name = "show directories",
             .summary = "Show where source files are looked for.",
             .request = api::UseDirectories{}});
  table.add({.name = "set substitute-path",
             .usage = "FROM TO",
             .summary = "Read source files that were compiled under the directory FROM from under TO.",
             .parse = parse_substitution});
  table.add({.name = "unset substitute-path",
             .usage = "[FROM]",
             .summary = "Forget a substitution, or all of them.",
             .parse = [](auto from) { return api::UseSubstitutions{.forget = take_path(from)}; }});
  table.add({.name = "show substitute-path", .summary = "Show the substitutions.", .request = api::UseSubstitutions{}});
  table.add(
      {.name = "info modules",
       .summary = "List the cubins that the program has loaded.",
       .help = "`*` marks the debugged kernel's. Debug information is `lines` with -lineinfo, and `full` with -G.",
       .request = api::ListModules{}});
  table.add(
      {.name = "disassemble",
       .aliases = {"disas"},
       .usage = "[LOCATION][,+BYTES]",
       .summary = "Show a function's machine code, with its source lines.",
       .help = "It is the function that holds LOCATION, or the selected frame's; with `,+BYTES`, only that much from\n"
               "there on (`$pc,+64`). `=>` marks the frame's next instruction, beside the values that its registers\n"
               "have before it runs. The code is shown as it was compiled, without breakpoints. Needs nvdisasm.",
       .parse = parse_disassemble,
       .completes = api::Subject::kLocation});
}

}  // namespace warpstop::commands
