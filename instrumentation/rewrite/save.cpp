// The code by which a group of lanes leaves the GPU.

#include "instrumentation/rewrite/routines.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

constexpr uint32_t kSharedChunk = 16;

At field_at(Reg base, size_t offset) { return {base, static_cast<int64_t>(offset)}; }

/// Wants `address` at the directory entry.
void mark_lanes_saved(Workspace& w) {
  Assembler& a = w.code;
  w.warp_index(w.x, w.y);
  a.multiply_add_wide(w.temp, w.x, 4U, w.address);
  a.active_lanes(w.x);
  a.atomic_or(RZ, field_at(w.temp, offsetof(DirectoryEntry, saved_lanes)), w.x);
}

/// Wants `address` at the thread's column.
void save_thread(Workspace& w) {
  Assembler& a = w.code;
  const SlotLayout& slot = w.target.slot;
  a.store_global(field_at(w.address, slot.row(SlotLayout::kPause)), w.pause);
  a.store_global(field_at(w.address, slot.row(SlotLayout::kPredicates)), w.predicates);
  a.store_global(field_at(w.address, slot.row(SlotLayout::kGroup)), w.group());
  for (unsigned number = 0; number < slot.registers; ++number) {
    const Reg program = Reg{0} + number;
    if (w.holds(program)) w.read_program_register(w.x, program);
    a.store_global(field_at(w.address, slot.row(SlotLayout::kRegisters + number)), w.holds(program) ? w.x : program);
  }
  copy_stack(w, Direction::kSave, w.temp + 2);
}

/// Wants `address` at the warp's record. Four registers take turns, so that stores overlap.
void save_warp(Workspace& w) {
  Assembler& a = w.code;
  a.active_lanes(w.x);
  a.store_global(field_at(w.address, offsetof(WarpRecord, running)), w.x);
  a.read(w.y, kDivergenceStack);
  a.store_global(field_at(w.address, offsetof(WarpRecord, divergence_stack)), w.y);
  for (unsigned plane = 0; plane < kLaneStatePlanes; ++plane) {
    const Reg value = w.temp + 2 + plane % 4;
    a.read(value, lane_state_plane(plane));
    a.store_global(field_at(w.address, offsetof(WarpRecord, lane_states) + 4 * plane), value);
  }
  for (uint8_t number = 0; number < kBarrierCount; ++number) {
    const Reg value = w.temp + 2 + number % 4;
    a.read(value, Barrier{number});
    a.store_global(field_at(w.address, offsetof(WarpRecord, barriers) + 4 * number), value);
  }
  for (unsigned number = 0; number < a.architecture().uniform_registers; ++number) {
    const Reg value = w.temp + 2 + number % 4;
    a.read(value, UniformReg{static_cast<uint8_t>(number)});
    a.store_global(field_at(w.address, offsetof(WarpRecord, uniform_registers) + 4 * number), value);
  }
  // Uniform predicates can be read only through a uniform register, which a suspended jump may still need.
  const UniformReg via{0};
  a.read(w.y, via);
  a.save_uniform_predicates(via);
  a.read(w.x, via);
  a.write(via, w.y);
  a.store_global(field_at(w.address, offsetof(WarpRecord, uniform_predicates)), w.x);
}

/// The flag is 0 until a group stops. From then on it holds the lanes that have not stopped.
void tell_warp(Workspace& w) {
  Assembler& a = w.code;
  w.test_warp_stopped();
  a.when(!P0).mov(w.x, kAllLanes);
  a.active_lanes(w.y);
  a.subtract(w.x, w.x, w.y);
  a.write(w.target.analysis.stopped_flag, w.x);
  if (const auto hint = w.target.analysis.spare_predicate) a.set(*hint, true);
}

void announce_stop(Workspace& w) {
  Assembler& a = w.code;
  a.mov64(w.address, w.target.control);
  a.load_constant(w.x, {0, a.architecture().local_window}, Width::k64);
  a.store_global(field_at(w.address, offsetof(Control, local_window)), w.x, Width::k64);
  w.shared_window(w.x);
  a.store_global(field_at(w.address, offsetof(Control, shared_window)), w.x, Width::k64);
  a.load_constant(w.x, {0, a.architecture().stack_top});
  a.store_global(field_at(w.address, offsetof(Control, stack_top)), w.x);
  a.mov(w.x, Control::kStopping);
  a.atomic_or(w.x, field_at(w.address, offsetof(Control, flags)), w.x);
}

/// `to` = how many active lanes are below this one. Changes `spare`.
void rank_among_active(Workspace& w, Reg to, Reg spare) {
  w.code.active_lanes(to);
  w.code.read(spare, Special::kLowerLanesMask);
  w.code.bit_and(to, to, spare);
  w.code.count_bits(to, to);
}

/// The active lanes, however few, copy all of shared memory. Wants `address` at the directory entry; keeps `y` and P1.
void copy_shared(Workspace& w) {
  Assembler& a = w.code;
  const Reg from = w.x, to = w.temp, data = w.temp + 2;
  a.load_global(to, field_at(w.address, offsetof(DirectoryEntry, slot)), Width::k64);
  advance(w, to, w.target.slot.shared(), data);
  rank_among_active(w, data, from);
  a.multiply_add(from, data, kSharedChunk, RZ);
  a.multiply_add_wide(to, data, kSharedChunk, to);

  const Label next = a.label_here();
  a.compare(P2, from, Compare::kLess, w.target.slot.shared_bytes);
  a.when(P2).load_shared(data, {from}, Width::k128);
  a.when(P2).store_global({to}, data, Width::k128);
  a.active_lanes(data);
  a.count_bits(data, data);
  a.multiply_add(from, data, kSharedChunk, from);
  a.multiply_add_wide(to, data, kSharedChunk, to);
  a.any(P0, P2);
  a.when(P0).branch(next);
}

/// Each group that leaves a stopped block asks for a copy, since it cannot know whether it is the last. The first to
/// ask copies, again and again until no request came meanwhile; the others need not wait.
void emit_update_shared(Workspace& w, Label start) {
  Assembler& a = w.code;
  const At requests = field_at(w.address, offsetof(DirectoryEntry, shared_requests));
  const Pred speaker = P1;
  const Reg served = w.y;
  const Label done = a.label();
  a.bind(start);
  find_entry(w, done);
  rank_among_active(w, w.x, w.y);
  a.compare(speaker, w.x, Compare::kEqual, 0U);
  a.mov(w.x, 1U);
  a.when(speaker).atomic_add(w.x, requests, w.x);
  a.compare(P0, w.x, Compare::kNotEqual, 0U, speaker);
  a.any(P0, P0);
  a.when(P0).branch(done);

  const Label again = a.label_here();
  a.load_global(served, requests);
  a.fence();
  copy_shared(w);
  a.fence();
  a.subtract(w.x, RZ, served);
  a.when(speaker).atomic_add(w.x, requests, w.x);
  a.compare(P0, w.x, Compare::kNotEqual, served, speaker);
  a.any(P0, P0);
  a.when(P0).branch(again);

  a.bind(done);
  a.mov(w.x, w.pause);
  a.mov(w.y, RZ);
  a.jump(w.x);
}

}  // namespace

void emit_save(Workspace& w, const Routines& routines) {
  Assembler& a = w.code;
  const SlotLayout& slot = w.target.slot;
  const Label leave = a.label(), exit = a.label();
  a.bind(routines.save);
  a.active_lanes(w.group());
  a.bind(routines.save_with_group);
  if (w.target.analysis.has_async_copies) a.flush_async_copies();
  find_entry(w, std::nullopt);
  mark_lanes_saved(w);
  a.load_global(w.temp, field_at(w.address, offsetof(DirectoryEntry, slot)), Width::k64);
  w.thread_index(w.x, w.y);
  a.multiply_add_wide(w.address, w.x, 4U, w.temp);
  save_thread(w);

  // Only a warp's first group sees its barriers as the program left them: exits complete them.
  w.test_warp_stopped();
  a.when(P0).branch(leave);
  w.warp_index(w.x, w.y);
  a.multiply_add_wide(w.address, w.x, sizeof(WarpRecord), w.temp);
  advance(w, w.address, slot.warp_records(), w.x);
  save_warp(w);
  announce_stop(w);

  // Whoever this exit releases must find the flag set.
  a.bind(leave);
  tell_warp(w);
  a.fence();
  a.mov_offset(w.pause, exit);
  if (slot.shared_bytes > 0) emit_update_shared(w, routines.update_shared);
  a.bind(exit);
  w.exit();
}

}  // namespace warpstop::rewrite
