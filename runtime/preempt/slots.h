#pragma once

// Turns the save code's bytes into a saved block, and back.

#include "instrumentation/rewrite/rewriter.h"
#include "runtime/preempt/execution.h"

namespace warpstop::preempt {

/// Adds the places where a block's threads may come back into the program.
void add_resume_points(const rewrite::LinkedKernel& linked, const state::Block& block,
                       std::set<rewrite::ResumePoint>& points);

/// Only the `warps` named are restored. The others exit at once.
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

/// Replaces the `warps` named, and shared memory. Those of their lanes that were not saved have exited.
std::vector<Match> unpack_slot(const rewrite::ShadowSpec& spec, const rewrite::DirectoryEntry& entry, ByteView slot,
                               uint32_t warps, state::Block& block);

/// What pack_slot() would make of the record that a block left, without unpacking the rest of its slot.
rewrite::BlockRecord record_to_restore(const rewrite::ShadowSpec& spec, const rewrite::DirectoryEntry& entry,
                                       const rewrite::BlockRecord& left);

}  // namespace warpstop::preempt
