#include "runtime/commands/table.h"

namespace warpstop::commands {

const Table& command_table() {
  // Never destroyed: the control thread may still serve a command while the program runs its exit handlers.
  static const Table& table = *[] {
    auto* all = new Table;
    add_breakpoint_commands(*all);
    add_catch_commands(*all);
    add_run_commands(*all);
    add_slice_commands(*all);
    add_launch_commands(*all);
    add_reverse_commands(*all);
    add_snapshot_command(*all);
    add_examine_commands(*all);
    add_focus_commands(*all);
    add_thread_commands(*all);
    add_frame_commands(*all);
    add_source_commands(*all);
    add_source_path_commands(*all);
    add_module_commands(*all);
    add_disassemble_command(*all);
    add_value_commands(*all);
    add_display_commands(*all);
    add_memory_commands(*all);
    add_across_command(*all);
    add_help_commands(*all);
    return all;
  }();
  return table;
}

}  // namespace warpstop::commands
