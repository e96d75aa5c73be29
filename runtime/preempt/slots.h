#pragma once

// Converts between the bytes of a slot and a state::Block.

#include "instrumentation/rewrite/rewriter.h"
#include "runtime/preempt/execution.h"

namespace warpstop::preempt {

/// Adds the points at which the threads of a block may re-enter the kernel.
void add_resume_points(const rewrite::LinkedKernel& linked, const state::Block& block,
                       std::set<rewrite::ResumePoint>& points);

/// Writes a block into a slot. Only the `warps` named are restored, and the others exit at once.
void pack_slot(const rewrite::ShadowSpec& spec, const state::Block& block, uint32_t warps,
               rewrite::DirectoryEntry& entry, std::span<std::byte> slot);

/// A block in which no thread is live.
state::Block empty_block(const rewrite::ShadowSpec& spec);

/// A thread that matched traps: bit N is the Nth trap at its pc.
struct Match {
  uint32_t thread = 0;
  uint32_t traps = 0;
  bool undecided = false;
};

/// Reads the `warps` named and shared memory from a slot. Lanes of those warps that were not saved have exited.
std::vector<Match> unpack_slot(const rewrite::ShadowSpec& spec, const rewrite::DirectoryEntry& entry, ByteView slot,
                               uint32_t warps, state::Block& block);

/// Turns the record that a block left into the one that pack_slot() would write, without unpacking the whole slot.
rewrite::BlockRecord record_to_restore(const rewrite::ShadowSpec& spec, const rewrite::DirectoryEntry& entry,
                                       const rewrite::BlockRecord& left);

}  // namespace warpstop::preempt
