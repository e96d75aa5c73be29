#pragma once

// For generated code on a kernel's fast paths, which must not wait for what the kernel has in flight.

#include <bitset>
#include <optional>
#include <span>

#include "instrumentation/sass/assembler.h"

namespace warpstop::sass {

/// A predicate that the code never writes.
std::optional<Pred> unused_predicate(std::span<const Instruction> code);
/// The scoreboard that is least likely to be counting a slow operation of the code.
unsigned quietest_scoreboard(std::span<const Instruction> code);
/// About how long one pass through the code takes, in the time of one arithmetic instruction.
uint32_t rough_duration(std::span<const Instruction> code);

/// All that may be about to write a register, anywhere in some code. It errs toward too much.
struct Writers {
  unsigned scoreboards = 0;  ///< a bit for each
  std::bitset<kQueueCount> untracked_queues;
  bool slow_arithmetic = false;  ///< a fixed latency that is longer than an integer or float operation's
};
Writers writers_of(const Architecture& architecture, std::span<const Instruction> code, Reg reg);

/// False only for an instruction that is known to leave shared memory alone.
bool may_write_shared(Instruction instruction);

/// A whole-block barrier that counts the threads which come to it. It waits for what `replaced`, a barrier of the
/// program, would. The next instruction waits for `count`, through `scoreboard`.
void counting_barrier(Assembler& code, unsigned id, Reg count, unsigned scoreboard, Instruction replaced = {});

}  // namespace warpstop::sass
