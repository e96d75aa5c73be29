#pragma once

namespace warpstop::commands {

class Table;

void add_module_commands(Table& table);

}  // namespace warpstop::commands
