#include <nlohmann/json.hpp>

#include "runtime/commands/reference.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "support/error.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

Json command_help_data(const Command& command) {
  return {{"name", command.name},   {"aliases", command.aliases}, {"topic", topic_title(command.topic)},
          {"usage", command.usage}, {"summary", command.summary}, {"help", command.help}};
}

/// `start` is a whole word or several, perhaps shortened.
bool name_starts_with(std::string_view name, std::string_view start) {
  for (std::string_view word = take_word(start); !word.empty(); word = take_word(start)) {
    if (!take_word(name).starts_with(word)) return false;
  }
  return true;
}

Json give_help(Session&, std::string_view subject) {
  const Table& table = command_table();
  Json listed = Json::array();
  for (const Command* command : commands_by_topic(table)) {
    if (name_starts_with(command->name, subject)) listed.push_back(command_help_data(*command));
  }
  try {
    if (!subject.empty()) return {{"command", command_help_data(*table.find(subject).command)}};
  } catch (const Error&) {
    if (listed.empty()) throw;  // else it is the start of several, such as `info cuda`
  }
  return {{"commands", std::move(listed)}};
}

std::string render_help(const Json& data) {
  if (data.contains("command")) {
    const Json& command = data["command"];
    std::string text = fmt::format("{}\n{}\n", trim(command.value("name", "") + ' ' + command.value("usage", "")),
                                   command.value("summary", ""));
    if (!command.value("help", "").empty()) text += fmt::format("{}\n", trim(command.value("help", "")));
    const std::string aliases = comma_list(command["aliases"].get<std::vector<std::string>>());
    return aliases.empty() ? text : fmt::format("{}Also spelt: {}\n", text, aliases);
  }
  Rows rows;
  std::string topic;
  for (const Json& command : data["commands"]) {
    if (std::exchange(topic, command.value("topic", "")) != command["topic"]) rows.push_back({topic + ':'});
    rows.push_back({"  " + command.value("name", ""), command.value("summary", "")});
  }
  return columns(rows) + "\"help COMMAND\" tells more.\n";
}

std::vector<std::string> complete_help(Session&, std::string_view arguments) {
  return command_table().words_after(arguments.substr(0, arguments.find_last_of(" \t") + 1));
}

Json accept_pending(Session&, std::string_view value) {
  if (value != "on" && value != "auto") throw Error("A breakpoint is always pending until it binds: only \"on\" fits.");
  return Json::object();
}

Json accept_off(Session&, std::string_view value) {
  if (value != "off") throw Error("Output is never paged, and no command asks first: only \"off\" fits.");
  return Json::object();
}

}  // namespace

void add_help_commands(Table& table) {
  table.add({.name = "help",
             .aliases = {"h"},
             .usage = "[COMMAND]",
             .summary = "List the commands, or explain one.",
             .run = give_help,
             .render = render_help,
             .complete = complete_help});
  table.add({.name = "set breakpoint pending",
             .usage = "on",
             .summary = "Do nothing: it lets scripts for cuda-gdb run unchanged.",
             .run = accept_pending});
  for (const std::string_view name : {"set confirm", "set pagination"}) {
    table.add({.name = name, .usage = "off", .summary = "Do nothing: it is always off.", .run = accept_off});
  }
  // A client that is attached to several processes answers these itself.
  const Handler needs_ranks = [](Session&, std::string_view) -> Json {
    throw Error("This needs several processes: use `warpstop attach all`.");
  };
  table.add({.name = "rank",
             .usage = "[all|RANKS] [COMMAND]",
             .summary = "Choose the ranks that commands go to, or send them one command.",
             .help = "RANKS is a list such as 0-3,7. It is for `warpstop attach` with several processes.",
             .run = needs_ranks});
  table.add({.name = "info ranks", .summary = "List the attached processes, and where each is.", .run = needs_ranks});
  // The client acts on it: the debugger may have other clients.
  table.add({.name = "quit",
             .aliases = {"q", "exit"},
             .summary = "Leave the debugger.",
             .run = [](Session&, std::string_view) { return Json::object(); }});
}

}  // namespace warpstop::commands
