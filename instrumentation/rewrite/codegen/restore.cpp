// The restore routine, which loads a block from its slot and puts its threads back where they stopped.

#include "instrumentation/rewrite/codegen/register_limits.h"
#include "instrumentation/rewrite/codegen/routines.h"
#include "instrumentation/rewrite/codegen/software_barriers.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

// This register pair points at the warp's record, from restore_warp() until all groups are in place.
Reg warp_record(const Workspace& w) { return w.temp + 4; }

/// Restores shared memory. Expects `temp` to point at the slot.
void restore_shared(Workspace& w) {
  const SlotLayout& slot = w.spec.slot;
  if (slot.shared_bytes == 0) return;
  Assembler& a = w.code;
  const Reg to = w.x, data = w.temp + 2;
  w.thread_index(w.y, to);
  a.multiply_add(to, w.y, 16U, RZ);
  a.multiply_add_wide(w.address, w.y, 16U, w.temp);
  advance(w, w.address, slot.shared(), w.y);
  w.make_shared_address(to, w.y);

  const Label next = a.label_here();
  w.test_in_shared(P1, to, w.y);
  a.when(P1).load_global(data, {w.address}, Width::k128);
  // The multiprocessor may still cache an mbarrier that an earlier block had here, and a store does not replace that.
  for (int half = 0; w.spec.analysis.has_proxies && half < 16; half += 8) {
    invalidate_mbarrier(a.when(P1), {to, half});
  }
  a.when(P1).store_shared({to}, data, Width::k128);
  a.add(to, to, 16 * slot.threads);
  advance(w, w.address, 16 * slot.threads, w.y);
  w.branch_if_any(P1, next);
  a.block_barrier(0);
}

bool is_the_kernels(const Workspace& w, uint8_t barrier) {
  return barrier != w.spec.analysis.stopped_flag.number && barrier != w.spec.analysis.spare_barrier.number;
}

/// Restores the warp's uniform state. Expects `temp` to point at the slot, and keeps it.
void restore_warp(Workspace& w) {
  Assembler& a = w.code;
  const Reg quad = w.temp + 2;
  find_warp_record(w);

  a.load_global(w.x, field_at(w.address, offsetof(WarpRecord, uniform_predicates)));
  a.write(UniformReg{0}, w.x);
  a.restore_uniform_predicates(UniformReg{0});
  for (unsigned number = 0; number < a.architecture().uniform_registers; ++number) {
    const At from = field_at(w.address, offsetof(WarpRecord, uniform_registers) + 4 * number);
    if (number % 4 == 0) a.load_global(quad, from, Width::k128);
    a.write(UniformReg{static_cast<uint8_t>(number)}, quad + number % 4);
  }
  // Until the running group writes the true masks, each barrier waits for all lanes, so lanes that wait again do block.
  a.mov(w.x, kAllLanes);
  for (uint8_t number = 0; number < kBarrierCount; ++number) {
    if (is_the_kernels(w, number)) a.write(Barrier{number}, w.x);
  }
  clear_stop_hint(w);
  a.mov(warp_record(w), w.address);
  a.mov(warp_record(w) + 1, w.address + 1);
}

/// Restores registers, stack and predicates, and leaves the workspace open, as it was on saving. Expects `address` to
/// point at the thread's column, and `stop_point` to hold the warp's register limit.
void restore_thread(Workspace& w) {
  Assembler& a = w.code;
  const SlotLayout& slot = w.spec.slot;
  const auto saved = [&](Reg reg) { return field_at(w.address, slot.row(SlotLayout::kRegisters + reg.number)); };
  a.load_global(kStackPointer, saved(kStackPointer));
  copy_stack(w, Direction::kRestore, w.temp + 2);
  for_each_register(w, w.stop_point, [&](Reg reg) {
    if (reg == kStackPointer) return;
    a.load_global(w.holds(reg) ? w.x : reg, saved(reg));
    if (w.holds(reg)) w.write_kernel_register(reg, w.x);
  });
  a.load_global(w.predicates, field_at(w.address, slot.row(SlotLayout::kPredicates)));
  a.bit_and(w.predicates, w.predicates, kUndecidedBit - 1);
  a.load_global(w.stop_point, field_at(w.address, slot.row(SlotLayout::kStopPoint)));
}

/// Makes the next YIELD switch to the lowest of `lanes`, which are ready. The hardware might otherwise wake a lane that
/// has yielded. Changes `x` and `lanes`.
void run_next(Workspace& w, Reg lanes) {
  Assembler& a = w.code;
  a.subtract(w.x, RZ, lanes);
  a.bit_and(lanes, lanes, w.x);
  a.add(lanes, lanes, -1U);
  a.count_bits(lanes, lanes);
  a.bit_or(lanes, lanes, kOneStackEntry);
  a.write(kDivergenceStack, lanes);
}

/// Lanes that are restored as leaving a collective region need a region to leave, or they would skip the kernel's next.
void yield_before_collective(Workspace& w) {
  Assembler& a = w.code;
  const Label end = a.label();
  a.active_lanes(w.y);
  a.yield();
  a.begin_collective(w.y, end);
  a.nop();
  a.end_collective();
  a.bind(end);
}

void restore_schedule(Workspace& w) {
  Assembler& a = w.code;
  const auto restore = [&](Barrier to, size_t field) {
    a.load_global(w.x, field_at(warp_record(w), field));
    a.write(to, w.x);
  };
  for (uint8_t number = 0; number < kBarrierCount; ++number) {
    if (is_the_kernels(w, number)) restore(Barrier{number}, offsetof(WarpRecord, barriers) + 4 * number);
  }
  for (unsigned plane = 0; plane < kLaneStatePlanes; ++plane) {
    restore(lane_state_plane(plane), offsetof(WarpRecord, lane_states) + 4 * plane);
  }
  restore(kDivergenceStack, offsetof(WarpRecord, divergence_stack));
}

/// A lane's pc cannot be written, but the rest of the warp's schedule can. So each suspended group jumps to a wait stub
/// of its own and yields there, or blocks at its wait again. When all have done so, the group that was running writes
/// back the lane states and the divergence stack. The order matters: sibling paths reuse each other's warp state.
void emit_wait_stubs(Workspace& w, const Routines& routines, bool filtered) {
  Assembler& a = w.code;
  const Reg resume_stub = w.temp, not_waiting = w.y;
  const Label wait = a.label_here();
  run_next(w, not_waiting);
  a.yield();
  a.bind(routines.running_stub);
  // Only the ready lanes have no bit above the lowest plane.
  a.read(w.x, lane_state_plane(1));
  for (unsigned plane = 2; plane < kLaneStatePlanes; ++plane) {
    a.read(w.y, lane_state_plane(plane));
    a.bit_or(w.x, w.x, w.y);
  }
  a.load_global(w.y, field_at(warp_record(w), offsetof(WarpRecord, suspended)));
  a.subtract(not_waiting, w.y, w.x);
  a.compare(P0, not_waiting, Compare::kNotEqual, 0U);
  a.when(P0).branch(wait);
  restore_schedule(w);
  if (filtered) apply_filter(w);
  a.jump(resume_stub);

  for (unsigned place = 0; place < kWaitStubs; ++place) {
    a.bind(routines.wait_stubs[place]);
    wake_running_group(w);
    if (place < kWarpSize) {
      a.yield();
    } else {
      yield_before_collective(w);
    }
    w.test_warp_stopped();
    a.when(P0).branch(routines.save);
    w.note_group();  // a group that was suspended at an indirect jump splits at this one instead
    a.jump(resume_stub);
  }
}

/// Points `address` at the thread's column, loads its resume stub into `temp`, and sets P0 if it has none. Expects
/// `temp` to point at the slot.
void load_resume_stub(Workspace& w) {
  w.thread_index(w.x, w.y);
  w.code.multiply_add_wide(w.address, w.x, 4U, w.temp);
  w.code.load_global(w.temp, field_at(w.address, w.spec.slot.row(SlotLayout::kResumeStub)));
  w.code.compare(P0, w.temp, Compare::kEqual, 0U);
}

void find_slot(Workspace& w, Label no_slot) {
  find_entry(w, no_slot);
  load_slot(w, w.temp);
}

/// Restores the block's record, waits for the rest of the cluster, and counts the lanes that stay out as exited.
void restore_cooperation(Workspace& w, const Routines& routines, Label no_slot) {
  Assembler& a = w.code;
  const Label copied = a.label(), counted = a.label();
  w.warp_index(w.x, w.y);
  a.compare(P0, w.x, Compare::kNotEqual, 0U);
  a.when(P0).branch(copied);
  find_entry(w, no_slot);
  copy_record(w, Direction::kRestore);
  a.bind(copied);
  if (w.spec.analysis.has_proxies) fence_proxies(a);
  a.fence();
  a.block_barrier(0);
  if (w.spec.clustered()) cluster_barrier(a);
  restore_register_limit(w);

  find_slot(w, no_slot);
  load_resume_stub(w);
  a.compare(kExiting, RZ, Compare::kEqual, 0U, P0);
  a.any(P0, P0);
  a.mov_offset(w.stop_point, counted);
  a.when(P0).branch(routines.save_block);
  a.bind(counted);
  load_register_limit(w, w.stop_point);
  find_slot(w, no_slot);
}

}  // namespace

void wake_running_group(Workspace& w) {
  w.code.load_global(w.y, field_at(warp_record(w), offsetof(WarpRecord, suspended)));
  w.code.read(w.x, kYieldedPlane);
  w.code.bit_and(w.x, w.x, w.y);
  w.code.write(kYieldedPlane, w.x);
  w.code.load_global(w.y, field_at(warp_record(w), offsetof(WarpRecord, running)));
  run_next(w, w.y);
}

void emit_restore(Workspace& w, const Routines& routines, Label no_slot, bool filtered) {
  Assembler& a = w.code;
  const SlotLayout& slot = w.spec.slot;
  const Reg resume_stub = w.temp, wait_stub = w.temp + 2;
  find_slot(w, no_slot);
  choose_resume_targets(w, routines);
  restore_shared(w);
  if (w.spec.keeps_records()) restore_cooperation(w, routines, no_slot);
  restore_warp(w);
  load_resume_stub(w);
  a.when(P0);
  w.exit();

  restore_thread(w);
  a.load_global(wait_stub, field_at(w.address, slot.row(SlotLayout::kWaitStub)));
  a.mov(resume_stub + 1, RZ);
  a.mov(wait_stub + 1, RZ);
  a.jump(wait_stub);
  emit_wait_stubs(w, routines, filtered);
}

}  // namespace warpstop::rewrite
