// The code by which a block starts, or comes back.

#include "instrumentation/rewrite/meetings.h"
#include "instrumentation/rewrite/register_limits.h"
#include "instrumentation/rewrite/routines.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

// From restore_warp() until the groups are in place: a pair.
Reg warp_record(const Workspace& w) { return w.temp + 4; }

/// Leaves this warp's share of the thread filter in the spare barrier, where a trap can read it quickly.
void apply_filter(Workspace& w) {
  Assembler& a = w.code;
  const Reg value = w.temp + 2;
  w.block_index(w.x, w.y);
  w.load_control(w.y, offsetof(Control, filter_block_mask));
  w.load_control(value, offsetof(Control, filter_block_value));
  a.bit_and(w.x, w.x, w.y);
  a.compare(P0, w.x, Compare::kEqual, value);
  w.warp_index(w.x, w.y);
  w.load_control(w.y, offsetof(Control, filter_warps));
  w.load_control(value, offsetof(Control, filter_lanes));
  a.shift_right(w.y, w.y, w.x);
  a.bit_and(w.y, w.y, 1U);
  a.compare(P0, w.y, Compare::kNotEqual, 0U, P0);
  a.when(!P0).mov(value, RZ);
  a.write(w.target.analysis.spare_barrier, value);
}

/// Wants `temp` at the slot.
void restore_shared(Workspace& w) {
  const SlotLayout& slot = w.target.slot;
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
  for (int half = 0; w.target.analysis.has_proxies && half < 16; half += 8) {
    forget_memory_barrier(a.when(P1), {to, half});
  }
  a.when(P1).store_shared({to}, data, Width::k128);
  a.add(to, to, 16 * slot.threads);
  advance(w, w.address, 16 * slot.threads, w.y);
  a.any(P0, P1);
  a.when(P0).branch(next);
  a.block_barrier(0);
}

void clear_hint(Workspace& w) {
  if (!w.code.architecture().starts_with_clear_barriers) w.code.write(w.target.analysis.stopped_flag, RZ);
  if (const auto hint = w.target.analysis.spare_predicate) w.code.set(*hint, false);
  if (const auto counter = w.target.analysis.spare_uniform) w.code.clear(*counter);
}

bool is_the_programs(const Workspace& w, uint8_t barrier) {
  return barrier != w.target.analysis.stopped_flag.number && barrier != w.target.analysis.spare_barrier.number;
}

/// Wants `temp` at the slot, and keeps it.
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
  // Until the lead puts the true masks back, every barrier holds the lead, so lanes that wait again really do block.
  a.mov(w.x, kAllLanes);
  for (uint8_t number = 0; number < kBarrierCount; ++number) {
    if (is_the_programs(w, number)) a.write(Barrier{number}, w.x);
  }
  clear_hint(w);
  a.mov(warp_record(w), w.address);
  a.mov(warp_record(w) + 1, w.address + 1);
}

/// Wants `address` at the thread's column, and the warp's register limit in `pause`. The workspace is left open, as it
/// was on saving.
void restore_thread(Workspace& w) {
  Assembler& a = w.code;
  const SlotLayout& slot = w.target.slot;
  const auto saved = [&](Reg program) {
    return field_at(w.address, slot.row(SlotLayout::kRegisters + program.number));
  };
  a.load_global(kStackPointer, saved(kStackPointer));
  copy_stack(w, Direction::kRestore, w.temp + 2);
  for_each_register(w, w.pause, [&](Reg program) {
    if (program == kStackPointer) return;
    a.load_global(w.holds(program) ? w.x : program, saved(program));
    if (w.holds(program)) w.write_program_register(program, w.x);
  });
  a.load_global(w.predicates, field_at(w.address, slot.row(SlotLayout::kPredicates)));
  a.bit_and(w.predicates, w.predicates, kUndecidedBit - 1);
  a.load_global(w.pause, field_at(w.address, slot.row(SlotLayout::kPause)));
}

/// Has the next YIELD go to the lowest of some ready lanes. Left to itself it might wake one that has yielded.
/// Changes `x` and `lanes`.
void run_next(Workspace& w, Reg lanes) {
  Assembler& a = w.code;
  a.subtract(w.x, RZ, lanes);
  a.bit_and(lanes, lanes, w.x);
  a.add(lanes, lanes, -1U);
  a.count_bits(lanes, lanes);
  a.bit_or(lanes, lanes, kOneStackEntry);
  a.write(kDivergenceStack, lanes);
}

/// Lanes that are put back as leaving a collective region need one to leave, or they would skip the program's next.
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
    if (is_the_programs(w, number)) restore(Barrier{number}, offsetof(WarpRecord, barriers) + 4 * number);
  }
  for (unsigned plane = 0; plane < kLaneStatePlanes; ++plane) {
    restore(lane_state_plane(plane), offsetof(WarpRecord, lane_states) + 4 * plane);
  }
  restore(kDivergenceStack, offsetof(WarpRecord, divergence_stack));
}

/// A lane's pc cannot be written, but the rest of its schedule can. So each suspended group goes to a place of its own
/// and yields there, or blocks at its wait again. When all have, the lead, which is the group that was running, puts
/// back who is ready and who comes next. The order matters: sibling paths reuse each other's barriers and uniform
/// registers.
void emit_parking(Workspace& w, const Routines& routines, bool filtered) {
  Assembler& a = w.code;
  const Reg landing = w.temp, unparked = w.y;
  const Label wait = a.label_here();
  run_next(w, unparked);
  a.yield();
  a.bind(routines.lead);
  // Only the ready lanes have no bit above the lowest plane.
  a.read(w.x, lane_state_plane(1));
  for (unsigned plane = 2; plane < kLaneStatePlanes; ++plane) {
    a.read(w.y, lane_state_plane(plane));
    a.bit_or(w.x, w.x, w.y);
  }
  a.load_global(w.y, field_at(warp_record(w), offsetof(WarpRecord, suspended)));
  a.subtract(unparked, w.y, w.x);
  a.compare(P0, unparked, Compare::kNotEqual, 0U);
  a.when(P0).branch(wait);
  restore_schedule(w);
  if (filtered) apply_filter(w);
  a.jump(landing);

  for (unsigned place = 0; place < kParkingPlaces; ++place) {
    a.bind(routines.parking[place]);
    wake_lead(w);
    place < kWarpSize ? a.yield() : yield_before_collective(w);
    w.test_warp_stopped();
    a.when(P0).branch(routines.save);
    w.note_group();  // a group that was suspended at a jump parts here instead
    a.jump(landing);
  }
}

/// Leaves `address` at the thread's column, its landing in `temp`, and P0 = whether it has none. Wants `temp` at the
/// slot.
void load_landing(Workspace& w) {
  w.thread_index(w.x, w.y);
  w.code.multiply_add_wide(w.address, w.x, 4U, w.temp);
  w.code.load_global(w.temp, field_at(w.address, w.target.slot.row(SlotLayout::kLanding)));
  w.code.compare(P0, w.temp, Compare::kEqual, 0U);
}

void find_slot(Workspace& w, Label gone) {
  find_entry(w, gone);
  load_slot(w, w.temp);
}

/// Puts the block's record back, waits until the whole cluster is ready, and counts out the lanes that stay behind.
void restore_cooperation(Workspace& w, const Routines& routines, Label gone) {
  Assembler& a = w.code;
  const Label copied = a.label(), counted = a.label();
  w.warp_index(w.x, w.y);
  a.compare(P0, w.x, Compare::kNotEqual, 0U);
  a.when(P0).branch(copied);
  find_entry(w, gone);
  copy_record(w, Direction::kRestore);
  a.bind(copied);
  if (w.target.analysis.has_proxies) fence_proxies(a);
  a.fence();
  a.block_barrier(0);
  if (w.target.clustered()) cluster_barrier(a);
  restore_register_limit(w);

  find_slot(w, gone);
  load_landing(w);
  a.compare(kDeparting, RZ, Compare::kEqual, 0U, P0);
  a.any(P0, P0);
  a.mov_offset(w.pause, counted);
  a.when(P0).branch(routines.depart);
  a.bind(counted);
  load_register_limit(w, w.pause);
  find_slot(w, gone);
}

/// A cluster starts whole or not at all, so `flags` becomes what any of its blocks saw.
void agree_in_cluster(Workspace& w, Reg flags) {
  Assembler& a = w.code;
  const At defers = field_at(w.address, offsetof(BlockRecord, cluster_defers));
  w.load_control(flags, offsetof(Control, flags));
  find_first_record(w);
  a.compare(P0, flags, Compare::kNotEqual, 0U);
  a.when(P0).store_global(defers, flags);
  cluster_barrier(a);
  a.load_global(flags, defers);
}

/// `y` = this block's mode, and `temp` = its place in the word that is returned.
At load_mode(Workspace& w) {
  Assembler& a = w.code;
  const Reg shift = w.temp, control = w.temp + 2;
  const At modes = field_at(w.address, sizeof(Control));
  w.block_index(w.x, w.y);
  a.shift_left(shift, w.x, 1U);
  a.bit_and(shift, shift, 31U);
  a.shift_right(w.x, w.x, 4U);
  a.mov64(control, w.target.control);
  a.multiply_add_wide(w.address, w.x, 4U, control);
  a.load_global(w.y, modes);
  a.shift_right(w.y, w.y, shift);
  a.bit_and(w.y, w.y, 3U);
  return modes;
}

/// P0 = whether the block does anything but start, which it does whole or not at all. Only one warp looks: loads of one
/// word by every warp of a grid would take longer than a short kernel does. While its load is under way, all get ready
/// to start. `flags` is for a cluster, which has agreed on them.
void ask_first_warp(Workspace& w, Reg flags) {
  static_assert(BlockMode::kStart == BlockMode{0} && offsetof(Control, first_fresh) == offsetof(Control, flags) + 4);
  Assembler& a = w.code;
  const Reg block = w.temp + 2;
  const Label looked = a.label();
  w.thread_index(w.x, w.y);
  w.block_index(block, w.y);
  a.load_constant(kStackPointer, {0, a.architecture().stack_top});
  a.mov64(w.address, w.target.control);
  a.compare(P0, w.x, Compare::kLess, kWarpSize);
  a.when(P0).load_global(w.x, field_at(w.address, offsetof(Control, flags)), Width::k64);
  clear_hint(w);
  a.when(!P0).branch(looked);
  a.compare(P0, w.target.clustered() ? flags : w.x, Compare::kNotEqual, 0U);
  a.compare(P1, block, Compare::kLess, w.y, !P0);
  a.when(!P1).branch(looked);
  load_mode(w);
  a.compare(P0, w.y, Compare::kNotEqual, 0U);
  a.bind(looked);
  a.block_any(P0, 0, P0);
}

/// The rest of the cluster must not wait for a block that has finished.
void report_finished(Workspace& w) {
  find_record(w);
  w.code.mov(w.x, ~0U);
  w.code.mov(w.y, w.target.slot.threads);
  w.code.store_global(field_at(w.address, offsetof(BlockRecord, exited_warps)), w.x, Width::k64);
}

void emit_restore(Workspace& w, const Routines& routines, Label gone) {
  Assembler& a = w.code;
  const SlotLayout& slot = w.target.slot;
  const Reg landing = w.temp, parking = w.temp + 2;
  find_slot(w, gone);
  find_way_back(w, routines);
  restore_shared(w);
  if (w.target.keeps_records()) restore_cooperation(w, routines, gone);
  restore_warp(w);
  load_landing(w);
  a.when(P0);
  w.exit();

  restore_thread(w);
  a.load_global(parking, field_at(w.address, slot.row(SlotLayout::kParking)));
  a.mov(landing + 1, RZ);
  a.mov(parking + 1, RZ);
  a.jump(parking);
}

}  // namespace

void wake_lead(Workspace& w) {
  w.code.load_global(w.y, field_at(warp_record(w), offsetof(WarpRecord, suspended)));
  w.code.read(w.x, kYieldedPlane);
  w.code.bit_and(w.x, w.x, w.y);
  w.code.write(kYieldedPlane, w.x);
  w.code.load_global(w.y, field_at(warp_record(w), offsetof(WarpRecord, running)));
  run_next(w, w.y);
}

void emit_entry(Workspace& w, const Routines& routines, Label start, bool filtered) {
  Assembler& a = w.code;
  const Reg flags = w.temp + 1, mode = w.y;
  const Label restore = a.label(), filter = a.label(), skip = a.label(), gone = a.label();
  a.bind(routines.entry);
  if (w.target.clustered()) agree_in_cluster(w, flags);
  ask_first_warp(w, flags);
  a.when(!P0).branch(filtered ? filter : start);
  const At modes = load_mode(w);
  a.compare(P0, mode, Compare::kEqual, static_cast<uint32_t>(BlockMode::kRestore));
  a.when(P0).branch(restore);
  a.compare(P0, mode, Compare::kEqual, static_cast<uint32_t>(BlockMode::kSkip));
  a.when(P0).branch(skip);
  a.mov(mode, static_cast<uint32_t>(BlockMode::kDeferred));
  a.shift_left(mode, mode, w.temp);
  w.thread_index(w.x, flags);
  a.compare(P0, w.x, Compare::kEqual, 0U);
  a.when(P0).atomic_or(RZ, modes, mode);
  a.bind(skip);
  if (w.target.clustered()) report_finished(w);
  a.bind(gone);
  w.exit();

  a.bind(filter);
  if (filtered) apply_filter(w);
  a.branch(start);

  a.bind(restore);
  emit_restore(w, routines, gone);
  emit_parking(w, routines, filtered);
}

}  // namespace warpstop::rewrite
