#pragma once

#include "runtime/commands/output.h"
#include "runtime/preempt/execution.h"

namespace warpstop::commands {

/// What follows `set slice`, as Settings::slice has it. Throws an Error.
std::optional<std::chrono::milliseconds> parse_slice(std::string_view text);

Json residency_data(const preempt::Residency& residency);

}  // namespace warpstop::commands
