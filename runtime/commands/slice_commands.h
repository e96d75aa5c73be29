#pragma once

#include "runtime/commands/output.h"
#include "runtime/preempt/execution.h"

namespace warpstop::commands {

class Table;

/// What follows `set slice`, as Settings::slice has it. Throws an Error.
std::optional<std::chrono::milliseconds> parse_slice(std::string_view text);

Json residency_data(const preempt::Residency& residency);

void add_slice_commands(Table& table);

}  // namespace warpstop::commands
