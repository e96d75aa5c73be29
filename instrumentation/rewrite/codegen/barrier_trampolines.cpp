// The sites where a warp waits for other warps, or works together with them.

#include <utility>

#include "instrumentation/rewrite/codegen/register_limits.h"
#include "instrumentation/rewrite/codegen/software_barriers.h"
#include "instrumentation/rewrite/codegen/trampolines.h"
#include "instrumentation/sass/decode.h"
#include "support/error.h"

namespace warpstop::rewrite {

using namespace sass;

/// A chain is a run of products between which no warp can stop or come in. The four warps of a group enter it together
/// or not at all, and leave it with nothing in flight. So every instruction can hold a trap: one just ends a chain.
void Trampolines::find_wgmma_chains() {
  std::set<uint32_t> entries = analysis_.branch_targets;
  for (const ResumePoint point : stops_) entries.insert(point.offset);
  std::optional<uint32_t> last;
  for (uint32_t offset = 0; offset < linked_.size(); offset += kInstructionSize) {
    const Instruction instruction = linked_.at(offset);
    const bool parts = entries.contains(offset) || sites_.contains(offset) || kind_of(instruction) != Kind::kPlain;
    if (last && parts) chain_ends_.insert(*std::exchange(last, std::nullopt));
    if (cooperation_of(instruction) != Cooperation::kWgmma) continue;
    if (!last) chain_starts_.insert(offset);
    last = offset;
  }
  for (const uint32_t offset : chain_starts_) site_at(offset);
  for (const uint32_t offset : chain_ends_) site_at(offset);
}

void Trampolines::emit_wgmma(uint32_t offset) {
  if (chain_starts_.contains(offset)) {
    w_.open();
    emit_warpgroup_barrier(w_);
    stop_if_p0({offset, SavedStatus::kAtBlockBarrier});
    begin_wgmmas(a_);
  }
  if (!chain_ends_.contains(offset)) return displace(offset);
  displace_as(offset, committed(linked_.at(offset)));
  finish_wgmmas(a_);
}

void Trampolines::emit_register_limit(uint32_t offset) {
  const Instruction instruction = linked_.at(offset);
  const RegisterLimit limit = register_limit_of(instruction);
  const Label unchanged = a_.label();
  a_.wait_for_kernel();
  a_.branch_if(!uniform_guard_of(instruction), unchanged);
  displace(offset);
  a_.wait_for_kernel();
  a_.branch_if(!limit.granted, unchanged);
  w_.open();
  note_register_limit(w_, limit.registers);
  w_.close();
  a_.bind(unchanged);
}

/// Does in the block's record what the last instruction of `code` would do. P0 = whether the warp must stop instead.
void Trampolines::emulate_barrier(std::span<const Instruction> code, uint32_t offset) {
  const Instruction instruction = code.back();
  const Cooperation cooperation = cooperation_of(instruction);
  const Label done = a_.label();
  if (cooperation == Cooperation::kClusterArrive || cooperation == Cooperation::kClusterWait) {
    a_.any(P0, !PT);
    a_.branch_if(!uniform_guard_of(instruction), done);
    cooperation == Cooperation::kClusterArrive ? arrive_at_cluster(w_) : wait_for_cluster(w_);
  } else {
    a_.any(P0, guard_of(instruction));
    a_.when(!P0).branch(done);
    if (cooperation == Cooperation::kWarpgroupWait) {
      emit_warpgroup_barrier(w_);
    } else if (const std::optional<BarrierOperands> operands = barrier_operands(code)) {
      emit_software_barrier(w_, *operands);
    } else {
      throw Refusal("the operands of the barrier at {} cannot be told", linked_.describe(offset));
    }
  }
  a_.bind(done);
}

/// All who meet go on, so a reduction can be left to the hardware.
void Trampolines::displace_after_emulation(uint32_t offset) {
  const Instruction instruction = linked_.at(offset);
  const bool reduces =
      kind_of(instruction) == Kind::kBlockBarrier && describe_block_barrier(linked_.through(offset)).reduces;
  reduces ? displace(offset) : a_.copy(without_effect(instruction));
}

bool Trampolines::uses_software_barrier(uint32_t offset) const {
  const Instruction instruction = linked_.at(offset);
  switch (cooperation_of(instruction)) {
    case Cooperation::kClusterArrive:
    case Cooperation::kClusterWait:
    case Cooperation::kWarpgroupWait: return true;
    default: return analysis_.counts_at_barriers && kind_of(instruction) == Kind::kBlockBarrier;
  }
}

/// Whether an instruction that is plain to the branch unit needs a site. Products get theirs by chains.
bool Trampolines::works_with_others(uint32_t offset) const {
  const Cooperation cooperation = cooperation_of(linked_.at(offset));
  return cooperation != Cooperation::kNone && cooperation != Cooperation::kMbarrier &&
         cooperation != Cooperation::kBulkCopy && cooperation != Cooperation::kWgmma;
}

void Trampolines::emit_plain(uint32_t offset) {
  switch (cooperation_of(linked_.at(offset))) {
    case Cooperation::kWgmma: return emit_wgmma(offset);
    case Cooperation::kRegisterLimit: return emit_register_limit(offset);
    case Cooperation::kWgmmaOrder:  // each chain has its own
    case Cooperation::kSharedRelease: return a_.copy(without_effect(linked_.at(offset)));
    default: return displace(offset);
  }
}

void Trampolines::emit_emulated_barrier(uint32_t offset) {
  w_.open();
  emulate_barrier(linked_.through(offset).last(1), offset);
  stop_if_p0({offset, SavedStatus::kAtBlockBarrier});
  displace_after_emulation(offset);
  go_on_at(offset + kInstructionSize, false);
}

/// A block barrier, after which P0 = whether some threads of the block are gone. The workspace is open.
void Trampolines::count_threads(unsigned barrier) {
  counting_barrier(a_, barrier, w_.x, analysis_.quiet_scoreboard);
  a_.compare(P0, w_.x, Compare::kNotEqual, w_.spec.slot.threads);
}

/// The same in place of a barrier of the program, with the workspace closed.
void Trampolines::count_threads_quickly(Instruction replaced, unsigned barrier, Label some_gone) {
  const RegisterPlan& plan = w_.plan;
  const Reg count = plan.scratch.value_or(RZ);
  counting_barrier(a_, barrier, count, analysis_.quiet_scoreboard, replaced);
  if (plan.predicate) {
    a_.compare(*plan.predicate, count, Compare::kNotEqual, w_.spec.slot.threads);
    return a_.when(*plan.predicate).branch(some_gone);
  }
  // This overwrites the hint, but a warp that has stopped always leaves the count short.
  const UniformReg uniform = plan.uniform.value_or(UniformReg{});
  const UniformPred gone = analysis_.spare_predicate.value_or(UniformPred{});
  a_.write(uniform, count);
  a_.compare(gone, uniform, Compare::kNotEqual, w_.spec.slot.threads);
  a_.branch_if(gone, some_gone);
}

/// Threads that stop release a block barrier, and have set the flag by then. So if any are gone, the rest read the
/// flag, and a second barrier makes them agree on it: either all wait again after the stop, or none does.
void Trampolines::emit_block_barrier(uint32_t offset) {
  const Instruction instruction = linked_.at(offset);
  const uint32_t next = offset + kInstructionSize;
  const BlockBarrier barrier = describe_block_barrier(linked_.through(offset));
  if (omits(Omission::kBarrierChecks)) {
    displace(offset);
    return go_on_at(next, false);
  }
  if (w_.plan.has_quick_barriers() && !barrier.reduces && guard_of(instruction) == PT) {
    const Label some_gone = a_.label();
    count_threads_quickly(instruction, barrier.id, some_gone);
    cold_.emplace_back([this, some_gone, offset, id = barrier.id] {
      a_.bind(some_gone);
      w_.open();
      agree_on_stopping(id);
      stop_if_p0({offset, SavedStatus::kAtBlockBarrier});
      go_on_at(offset + kInstructionSize, false);
    });
    return end_site(next, false);
  }
  const Label decided = a_.label();
  w_.open();
  a_.any(P0, guard_of(instruction));
  a_.when(!P0).branch(decided);
  count_threads(barrier.id);
  a_.when(!P0).branch(decided);
  agree_on_stopping(barrier.id);
  a_.bind(decided);
  stop_if_p0({offset, SavedStatus::kAtBlockBarrier});
  if (barrier.reduces) displace(offset);
  end_site(next, false);
}

/// P0 = whether any thread of the block finds a flag set.
void Trampolines::agree_on_stopping(unsigned barrier) {
  w_.load_control(w_.x, offsetof(Control, flags));
  a_.compare(P0, w_.x, Compare::kNotEqual, 0U);
  a_.block_any(P0, barrier, P0);
}

void Trampolines::for_whole_warp(const std::function<void()>& body) {
  const Label end = a_.label();
  begin_whole_collective(a_, end);
  body();
  a_.end_collective();
  a_.bind(end);
}

/// As emit_block_barrier, for lanes that may be divergent.
void Trampolines::emit_collective_barrier(uint32_t start, unsigned id) {
  const Label decided = a_.label();
  w_.open();
  for_whole_warp([&] { count_threads(id); });
  a_.when(!P0).branch(decided);
  w_.load_control(w_.x, offsetof(Control, flags));
  a_.compare(P0, w_.x, Compare::kNotEqual, 0U);
  for_whole_warp([&] { a_.block_any(P0, id, P0); });
  a_.bind(decided);
  stop_if_p0({start, SavedStatus::kAtBlockBarrier});
}

/// As emit_emulated_barrier, for lanes that may be divergent. When all have come, the group with the lowest goes for
/// the warp.
void Trampolines::emit_emulated_collective(uint32_t start, uint32_t barrier) {
  const Reg lanes = w_.temp;
  const Label emulated = a_.label(), decided = a_.label();
  w_.open();
  a_.fence();
  for_whole_warp([&] { a_.active_lanes(lanes); });
  w_.test_warp_stopped();
  a_.when(P0).branch(decided);
  a_.subtract(w_.x, RZ, lanes);
  a_.bit_and(w_.x, w_.x, lanes);
  a_.active_lanes(w_.y);
  a_.bit_and(w_.x, w_.x, w_.y);
  a_.compare(P0, w_.x, Compare::kNotEqual, 0U);
  a_.when(!P0).branch(emulated);
  a_.restore_predicates(w_.predicates);
  emulate_barrier(linked_.through(barrier).last((barrier - start) / kInstructionSize), barrier);
  a_.bind(emulated);
  for_whole_warp([&] { a_.any(P0, P0); });
  a_.bind(decided);
  stop_if_p0({start, SavedStatus::kAtBlockBarrier});
}

/// A region must not run with lanes missing, so an empty one goes first: only after that can a lane know that they are.
void Trampolines::check_partners(uint32_t start) {
  const Label end = a_.label();
  a_.copy(linked_.at(start), end);
  a_.nop();
  a_.end_collective();
  a_.bind(end);
  // The region's groups come to this check one by one, and must all decide alike. A stop elsewhere in the warp may
  // come between them, so it does not count: they run the region, and stop after it.
  check_warp({.offset = start, .status = SavedStatus::kAtWarpSync, .partners = mask_register(linked_.at(start))});
}

void Trampolines::displace_region(uint32_t start, uint32_t end) {
  const Label after = a_.label();
  displace(start, after);
  for (uint32_t offset = start + kInstructionSize; offset < end; offset += kInstructionSize) {
    uses_software_barrier(offset) ? displace_after_emulation(offset) : emit_plain(offset);
  }
  a_.bind(after);
}

void Trampolines::emit_collective(uint32_t start) {
  const uint32_t end = collective_end(linked_, start);
  skip_unless_guarded(start, end);
  std::optional<uint32_t> wait;
  for (uint32_t offset = start; offset < end; offset += kInstructionSize) {
    if (uses_software_barrier(offset) || kind_of(linked_.at(offset)) == Kind::kBlockBarrier) wait = offset;
  }
  bool replaced = false;
  if (!wait) {
    if (!omits(Omission::kWarpSyncChecks)) check_partners(start);
  } else if (uses_software_barrier(*wait)) {
    emit_emulated_collective(start, *wait);
  } else if (!omits(Omission::kBarrierChecks)) {
    const BlockBarrier barrier = describe_block_barrier(linked_.through(*wait));
    emit_collective_barrier(start, barrier.id);
    replaced = !barrier.reduces;
  }
  if (!replaced) displace_region(start, end);
  go_on_at(end, true);
}

}  // namespace warpstop::rewrite
