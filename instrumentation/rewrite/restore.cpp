// The code by which a block starts, or comes back.

#include "instrumentation/rewrite/routines.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

// From restore_warp() until the groups are in place: a pair.
Reg warp_record(const Workspace& w) { return w.temp + 4; }

At offset_from(Reg base, uint64_t offset) { return {base, static_cast<int64_t>(offset)}; }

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

  const Label next = a.label_here();
  a.compare(P1, to, Compare::kLess, slot.shared_bytes);
  a.when(P1).load_global(data, {w.address}, Width::k128);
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
  w.warp_index(w.x, w.y);
  a.multiply_add_wide(w.address, w.x, sizeof(WarpRecord), w.temp);
  advance(w, w.address, w.target.slot.warp_records(), w.x);

  a.load_global(w.x, offset_from(w.address, offsetof(WarpRecord, uniform_predicates)));
  a.write(UniformReg{0}, w.x);
  a.restore_uniform_predicates(UniformReg{0});
  for (unsigned number = 0; number < a.architecture().uniform_registers; ++number) {
    const At from = offset_from(w.address, offsetof(WarpRecord, uniform_registers) + 4 * number);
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

/// Wants `address` at the thread's column. The workspace is left open, as it was on saving.
void restore_thread(Workspace& w) {
  Assembler& a = w.code;
  const SlotLayout& slot = w.target.slot;
  const auto saved = [&](Reg program) {
    return offset_from(w.address, slot.row(SlotLayout::kRegisters + program.number));
  };
  a.load_global(kStackPointer, saved(kStackPointer));
  copy_stack(w, Direction::kRestore, w.temp + 2);
  for (unsigned number = 0; number < slot.registers; ++number) {
    const Reg program = Reg{0} + number;
    if (program == kStackPointer) continue;
    a.load_global(w.holds(program) ? w.x : program, saved(program));
    if (w.holds(program)) w.write_program_register(program, w.x);
  }
  a.load_global(w.predicates, offset_from(w.address, slot.row(SlotLayout::kPredicates)));
  a.load_global(w.pause, offset_from(w.address, slot.row(SlotLayout::kPause)));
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
    a.load_global(w.x, offset_from(warp_record(w), field));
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
  a.load_global(w.y, offset_from(warp_record(w), offsetof(WarpRecord, suspended)));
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

void emit_restore(Workspace& w, Label gone) {
  Assembler& a = w.code;
  const SlotLayout& slot = w.target.slot;
  const Reg landing = w.temp, parking = w.temp + 2;
  find_entry(w, gone);
  a.load_global(w.temp, offset_from(w.address, offsetof(DirectoryEntry, slot)), Width::k64);
  restore_shared(w);
  restore_warp(w);
  w.thread_index(w.x, w.y);
  a.multiply_add_wide(w.address, w.x, 4U, w.temp);
  a.load_global(landing, offset_from(w.address, slot.row(SlotLayout::kLanding)));
  a.compare(P0, landing, Compare::kEqual, 0U);
  a.when(P0);
  w.exit();

  restore_thread(w);
  a.load_global(parking, offset_from(w.address, slot.row(SlotLayout::kParking)));
  a.mov(landing + 1, RZ);
  a.mov(parking + 1, RZ);
  a.jump(parking);
}

}  // namespace

void wake_lead(Workspace& w) {
  w.code.load_global(w.y, offset_from(warp_record(w), offsetof(WarpRecord, suspended)));
  w.code.read(w.x, kYieldedPlane);
  w.code.bit_and(w.x, w.x, w.y);
  w.code.write(kYieldedPlane, w.x);
  w.code.load_global(w.y, offset_from(warp_record(w), offsetof(WarpRecord, running)));
  run_next(w, w.y);
}

void emit_entry(Workspace& w, const Routines& routines, Label start, bool filtered) {
  Assembler& a = w.code;
  const Reg shift = w.temp, flags = w.temp + 1, mode = w.y;
  const At modes = offset_from(w.address, sizeof(Control));
  const Label restore = a.label(), defer = a.label(), gone = a.label();
  a.bind(routines.entry);
  w.load_control(flags, offsetof(Control, flags));
  w.block_index(w.x, w.y);
  a.shift_left(shift, w.x, 1U);
  a.bit_and(shift, shift, 31U);
  a.shift_right(w.x, w.x, 4U);
  a.multiply_add_wide(w.address, w.x, 4U, w.address);
  a.load_global(mode, modes);
  a.shift_right(mode, mode, shift);
  a.bit_and(mode, mode, 3U);
  a.compare(P0, mode, Compare::kEqual, static_cast<uint32_t>(BlockMode::kSkip));
  a.when(P0).branch(gone);
  a.compare(P0, mode, Compare::kEqual, static_cast<uint32_t>(BlockMode::kRestore));
  a.when(P0).branch(restore);

  // A block starts whole or not at all.
  a.compare(P0, flags, Compare::kNotEqual, 0U);
  a.block_any(P0, 0, P0);
  a.when(P0).branch(defer);
  a.load_constant(kStackPointer, {0, a.architecture().stack_top});
  clear_hint(w);
  if (filtered) apply_filter(w);
  a.branch(start);

  a.bind(defer);
  a.mov(mode, static_cast<uint32_t>(BlockMode::kDeferred));
  a.shift_left(mode, mode, shift);
  w.thread_index(w.x, flags);
  a.compare(P0, w.x, Compare::kEqual, 0U);
  a.when(P0).atomic_or(RZ, modes, mode);
  a.bind(gone);
  w.exit();

  a.bind(restore);
  emit_restore(w, gone);
  emit_parking(w, routines, filtered);
}

}  // namespace warpstop::rewrite
