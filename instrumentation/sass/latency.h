#pragma once

// When an instruction's result lands. Generated code must know that of each instruction before it touches a register.

#include <span>

#include "instrumentation/sass/architecture.h"
#include "instrumentation/sass/instruction.h"

namespace warpstop::sass {

/// False for an instruction that has no scoreboard, and an operation that this project does not know.
bool has_known_latency(Instruction instruction);

/// The compiler gives no scoreboard to an operation when a later one in the same queue has one. This gives `scoreboard`
/// to each such operation that no dummy can follow down its queue (see untracked_queue()).
void track_variable_latencies(const Architecture& architecture, std::span<Instruction> code, unsigned scoreboard);

}  // namespace warpstop::sass
