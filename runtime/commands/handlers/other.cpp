// The commands that need no debugger.
#include "runtime/commands/parse/table.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

api::CommandHelp help_for(const Command& command) {
  using std::string;
  return {string(command.name),    string(command.topic), string(command.usage),
          string(command.summary), string(command.help),  {command.aliases.begin(), command.aliases.end()}};
}

/// `start` is a whole word or several, perhaps shortened.
bool name_starts_with(std::string_view name, std::string_view start) {
  while (!start.empty()) {
    if (!take_word(name).starts_with(take_word(start))) return false;
  }
  return true;
}

api::Result give_help(std::string_view subject) {
  std::vector<api::CommandHelp> listed;
  for (const Command& command : command_table().commands()) {
    if (name_starts_with(command.name, subject)) listed.push_back(help_for(command));
  }
  // The subject may be the start of several, such as `info cuda`.
  if (!listed.empty() && !command_table().try_find(subject)) return api::Help{.commands = listed};
  return api::Help{help_for(*command_table().find(subject).command)};
}

api::Result accept_pending(std::string_view value) {
  if (value != "on" && value != "auto") throw Error("A breakpoint is always pending until it binds: only \"on\" fits.");
  return {};
}

api::Result accept_off(std::string_view value) {
  if (value != "off") throw Error("Output is never paged, and no command asks first: only \"off\" fits.");
  return {};
}

/// The interpreter has evaluated the expression.
api::Result answer_quit(std::string_view status) {
  if (status.empty()) return api::Done();
  return api::ExitStatus{static_cast<int>(parse_number(status, "An exit status", UINT8_MAX))};
}

/// A client that is attached to several processes answers such commands itself.
api::Result needs_ranks(std::string_view) { throw Error("{}", kNeedsRanks); }

}  // namespace

void add_other_commands(Table& table) {
  table.topic = "Other";
  table.add({.name = "help",
             .aliases = {"h"},
             .usage = "[COMMAND]",
             .summary = "List the commands, or explain one.",
             .answer = give_help});
  table.add({.name = "set breakpoint pending",
             .usage = "on",
             .summary = "Do nothing: it lets scripts for cuda-gdb run unchanged.",
             .answer = accept_pending});
  for (const std::string_view name : {"set confirm", "set pagination"}) {
    table.add({.name = name, .usage = "off", .summary = "Do nothing: it is always off.", .answer = accept_off});
  }
  table.add({.name = "rank",
             .usage = "[all|RANKS] [COMMAND]",
             .summary = "Choose the ranks that commands go to, or send them one command.",
             .help = "RANKS is a list such as 0-3,7. It is for `warpstop attach` with several processes.",
             .answer = needs_ranks});
  table.add(
      {.name = "info ranks", .summary = "List the attached processes, and where each is.", .answer = needs_ranks});
  // The client acts on it: the debugger may have other clients.
  table.add({.name = "quit",
             .aliases = {"q", "exit"},
             .usage = "[EXPR]",
             .summary = "Leave the debugger.",
             .help = "With EXPR, that is the CLI's exit status, as in `quit $_exitcode`.",
             .answer = answer_quit});
}

}  // namespace warpstop::commands
