// The sites where a warp waits for other warps, or works together with them.

#include <utility>

#include "instrumentation/rewrite/meetings.h"
#include "instrumentation/rewrite/register_limits.h"
#include "instrumentation/rewrite/sites.h"
#include "instrumentation/sass/decode.h"
#include "support/error.h"

namespace warpstop::rewrite {

using namespace sass;

/// A chain is a run of products between which no warp can stop or come in. The four warps of a group enter it together
/// or not at all, and leave it with nothing in flight. So every instruction can hold a trap: one just ends a chain.
void Sites::find_product_chains() {
  std::set<uint32_t> ways_in = analysis_.branch_targets;
  for (const ResumePoint point : stops_) ways_in.insert(point.offset);
  std::optional<uint32_t> last;
  for (uint32_t offset = 0; offset < program_.size(); offset += kInstructionSize) {
    const Instruction instruction = program_.at(offset);
    const bool parts = ways_in.contains(offset) || sites_.contains(offset) || kind_of(instruction) != Kind::kPlain;
    if (last && parts) chain_ends_.insert(*std::exchange(last, std::nullopt));
    if (cooperation_of(instruction) != Cooperation::kProduct) continue;
    if (!last) chain_starts_.insert(offset);
    last = offset;
  }
  for (const uint32_t offset : chain_starts_) site_at(offset);
  for (const uint32_t offset : chain_ends_) site_at(offset);
}

void Sites::emit_product(uint32_t offset) {
  if (chain_starts_.contains(offset)) {
    w_.open();
    meet_warpgroup(w_);
    stop_if_p0({offset, Pause::kAtBlockBarrier});
    begin_products(a_);
  }
  if (!chain_ends_.contains(offset)) return displace(offset);
  displace_as(offset, committed(program_.at(offset)));
  finish_products(a_);
}

void Sites::emit_register_limit(uint32_t offset) {
  const Instruction instruction = program_.at(offset);
  const RegisterLimit limit = register_limit_of(instruction);
  const Label unchanged = a_.label();
  a_.wait_for_program();
  a_.branch_if(!uniform_guard_of(instruction), unchanged);
  displace(offset);
  a_.wait_for_program();
  a_.branch_if(!limit.granted, unchanged);
  w_.open();
  note_register_limit(w_, limit.registers);
  w_.close();
  a_.bind(unchanged);
}

/// Does in the block's record what the last instruction of `code` would do. P0 = whether the warp must stop instead.
void Sites::meet(std::span<const Instruction> code, uint32_t offset) {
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
      meet_warpgroup(w_);
    } else if (const std::optional<BarrierOperands> operands = barrier_operands(code)) {
      meet_at_barrier(w_, *operands);
    } else {
      throw Refusal("the operands of the barrier at {} cannot be told", program_.describe(offset));
    }
  }
  a_.bind(done);
}

/// All who meet go on, so a reduction can be left to the hardware.
void Sites::displace_after_meeting(uint32_t offset) {
  const Instruction instruction = program_.at(offset);
  const bool reduces =
      kind_of(instruction) == Kind::kBlockBarrier && describe_block_barrier(program_.through(offset)).reduces;
  reduces ? displace(offset) : a_.copy(without_effect(instruction));
}

bool Sites::meets_in_record(uint32_t offset) const {
  const Instruction instruction = program_.at(offset);
  switch (cooperation_of(instruction)) {
    case Cooperation::kClusterArrive:
    case Cooperation::kClusterWait:
    case Cooperation::kWarpgroupWait: return true;
    default: return analysis_.counts_at_barriers && kind_of(instruction) == Kind::kBlockBarrier;
  }
}

/// Whether an instruction that is plain to the branch unit needs a site. Products get theirs by chains.
bool Sites::works_with_others(uint32_t offset) const {
  const Cooperation cooperation = cooperation_of(program_.at(offset));
  return cooperation != Cooperation::kNone && cooperation != Cooperation::kMemoryBarrier &&
         cooperation != Cooperation::kBulkCopy && cooperation != Cooperation::kProduct;
}

void Sites::emit_plain(uint32_t offset) {
  switch (cooperation_of(program_.at(offset))) {
    case Cooperation::kProduct: return emit_product(offset);
    case Cooperation::kRegisterLimit: return emit_register_limit(offset);
    case Cooperation::kProductOrder:  // each chain has its own
    case Cooperation::kSharedRelease: return a_.copy(without_effect(program_.at(offset)));
    default: return displace(offset);
  }
}

void Sites::emit_meeting(uint32_t offset) {
  w_.open();
  meet(program_.through(offset).last(1), offset);
  stop_if_p0({offset, Pause::kAtBlockBarrier});
  displace_after_meeting(offset);
  go_on_at(offset + kInstructionSize, false);
}

/// A block barrier, after which P0 = whether some threads of the block are gone. The workspace is open.
void Sites::count_threads(unsigned barrier) {
  call_roll(a_, barrier, w_.x, analysis_.quiet_scoreboard);
  a_.compare(P0, w_.x, Compare::kNotEqual, w_.target.slot.threads);
}

/// The same in place of a barrier of the program, with the workspace closed.
void Sites::count_threads_quickly(Instruction replaced, unsigned barrier, Label some_gone) {
  const RegisterPlan& plan = w_.plan;
  const Reg count = plan.scratch.value_or(RZ);
  call_roll(a_, barrier, count, analysis_.quiet_scoreboard, replaced);
  if (plan.predicate) {
    a_.compare(*plan.predicate, count, Compare::kNotEqual, w_.target.slot.threads);
    return a_.when(*plan.predicate).branch(some_gone);
  }
  // This overwrites the hint, but a warp that has stopped always leaves the count short.
  const UniformReg uniform = plan.uniform.value_or(UniformReg{});
  const UniformPred gone = analysis_.spare_predicate.value_or(UniformPred{});
  a_.write(uniform, count);
  a_.compare(gone, uniform, Compare::kNotEqual, w_.target.slot.threads);
  a_.branch_if(gone, some_gone);
}

/// Threads that stop release a block barrier, and have set the flag by then. So if any are gone, the rest read the
/// flag, and a second barrier makes them agree on it: either all wait again after the stop, or none does.
void Sites::emit_block_barrier(uint32_t offset) {
  const Instruction instruction = program_.at(offset);
  const uint32_t next = offset + kInstructionSize;
  const BlockBarrier barrier = describe_block_barrier(program_.through(offset));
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
      stop_if_p0({offset, Pause::kAtBlockBarrier});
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
  stop_if_p0({offset, Pause::kAtBlockBarrier});
  if (barrier.reduces) displace(offset);
  end_site(next, false);
}

/// P0 = whether any thread of the block finds a flag set.
void Sites::agree_on_stopping(unsigned barrier) {
  w_.load_control(w_.x, offsetof(Control, flags));
  a_.compare(P0, w_.x, Compare::kNotEqual, 0U);
  a_.block_any(P0, barrier, P0);
}

void Sites::for_whole_warp(const std::function<void()>& body) {
  const Label end = a_.label();
  begin_whole_collective(a_, end);
  body();
  a_.end_collective();
  a_.bind(end);
}

/// As emit_block_barrier, for lanes that may be divergent.
void Sites::emit_collective_barrier(uint32_t start, unsigned id) {
  const Label decided = a_.label();
  w_.open();
  for_whole_warp([&] { count_threads(id); });
  a_.when(!P0).branch(decided);
  w_.load_control(w_.x, offsetof(Control, flags));
  a_.compare(P0, w_.x, Compare::kNotEqual, 0U);
  for_whole_warp([&] { a_.block_any(P0, id, P0); });
  a_.bind(decided);
  stop_if_p0({start, Pause::kAtBlockBarrier});
}

/// As emit_meeting, for lanes that may be divergent. When all have come, the group with the lowest goes for the warp.
void Sites::emit_collective_meeting(uint32_t start, uint32_t meeting) {
  const Reg lanes = w_.temp;
  const Label met = a_.label(), decided = a_.label();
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
  a_.when(!P0).branch(met);
  a_.restore_predicates(w_.predicates);
  meet(program_.through(meeting).last((meeting - start) / kInstructionSize), meeting);
  a_.bind(met);
  for_whole_warp([&] { a_.any(P0, P0); });
  a_.bind(decided);
  stop_if_p0({start, Pause::kAtBlockBarrier});
}

/// A region must not run with lanes missing, so an empty one goes first: only after that can a lane know that they are.
void Sites::check_partners(uint32_t start) {
  const Label end = a_.label();
  a_.copy(program_.at(start), end);
  a_.nop();
  a_.end_collective();
  a_.bind(end);
  // The region's groups come to this check one by one, and must all decide alike. A stop elsewhere in the warp may
  // come between them, so it does not count: they run the region, and stop after it.
  check_warp({.offset = start, .pause = Pause::kAtWarpSync, .partners = mask_register(program_.at(start))});
}

void Sites::displace_region(uint32_t start, uint32_t end) {
  const Label after = a_.label();
  displace(start, after);
  for (uint32_t offset = start + kInstructionSize; offset < end; offset += kInstructionSize) {
    meets_in_record(offset) ? displace_after_meeting(offset) : emit_plain(offset);
  }
  a_.bind(after);
}

void Sites::emit_collective(uint32_t start) {
  const uint32_t end = collective_end(program_, start);
  skip_unless_guarded(start, end);
  std::optional<uint32_t> wait;
  for (uint32_t offset = start; offset < end; offset += kInstructionSize) {
    if (meets_in_record(offset) || kind_of(program_.at(offset)) == Kind::kBlockBarrier) wait = offset;
  }
  bool replaced = false;
  if (!wait) {
    if (!omits(Omission::kWarpSyncChecks)) check_partners(start);
  } else if (meets_in_record(*wait)) {
    emit_collective_meeting(start, *wait);
  } else if (!omits(Omission::kBarrierChecks)) {
    const BlockBarrier barrier = describe_block_barrier(program_.through(*wait));
    emit_collective_barrier(start, barrier.id);
    replaced = !barrier.reduces;
  }
  if (!replaced) displace_region(start, end);
  go_on_at(end, true);
}

}  // namespace warpstop::rewrite
