#include "runtime/commands/reference.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/words.h"

namespace warpstop::commands {

std::string_view topic_title(Topic topic) {
  constexpr std::array kTitles{"Breakpoints", "Running", "Threads", "Frames", "Source and code", "Values", "Other"};
  return kTitles.at(static_cast<size_t>(topic));
}

std::vector<const Command*> commands_by_topic(const Table& table) {
  std::vector<const Command*> sorted;
  for (const Command& command : table.commands()) sorted.push_back(&command);
  std::ranges::stable_sort(sorted, {}, &Command::topic);
  return sorted;
}

std::string markdown_reference(const Table& table) {
  std::string text;
  std::string_view topic;
  for (const Command* command : commands_by_topic(table)) {
    if (topic != topic_title(command->topic)) text += fmt::format("\n## {}\n", topic = topic_title(command->topic));
    text +=
        fmt::format("\n### `{}`\n\n{}", trim(fmt::format("{} {}", command->name, command->usage)), command->summary);
    for (size_t i = 0; i < command->aliases.size(); ++i) {
      text += fmt::format("{} `{}`{}", i == 0 ? " Also spelt" : "", command->aliases[i],
                          i + 1 == command->aliases.size() ? "." : ",");
    }
    if (command->repeat != Repeat::kNo)
      text += command->repeat == Repeat::kSame ? " Enter repeats it." : " Enter goes on.";
    text += command->help.empty() ? "\n" : fmt::format("\n\n{}\n", trim(command->help));
  }
  return text;
}

}  // namespace warpstop::commands
