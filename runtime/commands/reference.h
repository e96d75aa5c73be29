#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/commands/table.h"

namespace warpstop::commands {

std::string_view topic_title(Topic topic);
/// In the order of the topics, and within one in the order of the table.
std::vector<const Command*> commands_by_topic(const Table& table);

/// The part of docs/commands.md that lists the commands.
std::string markdown_reference(const Table& table);

}  // namespace warpstop::commands
