#pragma once

#include <bitset>
#include <optional>
#include <set>

#include "instrumentation/rewrite/link/linked_kernel.h"
#include "instrumentation/sass/operands.h"

namespace warpstop::rewrite {

/// What the rewriter learns from one pass over a program. Offsets are into LinkedKernel::code.
struct Analysis {
  /// For each instruction, the nearest one at or before it that can hold a site; none for padding.
  std::vector<std::optional<uint32_t>> site_for;
  /// Where lanes come out of a jump through a register. They may have been suspended on the way.
  std::set<uint32_t> indirect_targets;
  std::set<uint32_t> branch_targets;

  bool has_break = false;
  bool has_async_copies = false;
  bool sets_stack_pointer = false;  ///< R1 is the stack pointer, as in all compiled code
  bool unbounded_stack = false;     ///< recursion, alloca or calls through pointers
  std::bitset<sass::kQueueCount> untracked_queues;

  bool cooperates = false;             ///< its warps depend on each other in some way that an exit does not end
  bool counts_at_barriers = false;     ///< some block barrier may have a thread count
  bool has_proxies = false;            ///< other units than the load-store unit reach its shared memory
  std::set<uint32_t> register_limits;  ///< those that `setmaxnreg` asks for

  /// Warp state that the program never touches, for the shadow's own use.
  sass::Barrier stopped_flag, spare_barrier;
  std::optional<sass::UniformPred> spare_predicate;
  std::optional<sass::UniformReg> spare_uniform, second_spare_uniform;
  std::optional<sass::Pred> spare_thread_predicate;
  unsigned quiet_scoreboard = 0;

  bool can_hold_site(uint32_t offset) const { return site_for.at(offset / sass::kInstructionSize) == offset; }
};

/// Throws Refusal if the program holds anything that could not be stopped and resumed exactly.
Analysis analyze(const LinkedKernel& linked);

/// The offset just past the ENDCOLLECTIVE of the region that begins at `start`.
uint32_t collective_end(const LinkedKernel& linked, uint32_t start);

}  // namespace warpstop::rewrite
