// The code by which what a block's threads share is saved, once none of them can change it any more.

#include "instrumentation/rewrite/codegen/routines.h"
#include "instrumentation/rewrite/codegen/software_barriers.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

constexpr uint32_t kSharedChunk = 16;

/// The active lanes, however few, copy all of shared memory. Wants `address` at the directory entry; keeps `y` and P1.
void copy_shared(Workspace& w) {
  Assembler& a = w.code;
  const Reg from = w.x, to = w.temp, data = w.temp + 2;
  load_slot(w, to);
  advance(w, to, w.spec.slot.shared(), data);
  rank_among_active(w, data, from);
  a.multiply_add(from, data, kSharedChunk, RZ);
  a.multiply_add_wide(to, data, kSharedChunk, to);
  w.make_shared_address(from, data);

  const Label next = a.label_here();
  w.test_in_shared(P2, from, data);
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
void request_copy(Workspace& w, Label done) {
  Assembler& a = w.code;
  const At requests = field_at(w.address, offsetof(DirectoryEntry, shared_requests));
  const Pred leader = P1;
  const Reg served = w.y;
  find_entry(w, done);
  elect_leader(w, leader, w.x, w.y);
  a.mov(w.x, 1U);
  a.when(leader).atomic_add(w.x, requests, w.x);
  a.compare(P0, w.x, Compare::kNotEqual, 0U, leader);
  a.any(P0, P0);
  a.when(P0).branch(done);

  const Label again = a.label_here();
  a.load_global(served, requests);
  a.fence();
  copy_shared(w);
  a.fence();
  a.subtract(w.x, RZ, served);
  a.when(leader).atomic_add(w.x, requests, w.x);
  a.compare(P0, w.x, Compare::kNotEqual, served, leader);
  a.any(P0, P0);
  a.when(P0).branch(again);
}

/// Barriers stop waiting for a warp when its last lanes exit.
void note_exit(Workspace& w) {
  Assembler& a = w.code;
  const Reg live = w.temp;
  fence_block(a);
  a.active_lanes(live);
  for (unsigned plane = 0; plane < kLaneStatePlanes; ++plane) {
    a.read(w.x, lane_state_plane(plane));
    a.bit_or(live, live, w.x);
  }
  lanes_with(a, w.x, kExiting);
  a.compare(P1, live, Compare::kEqual, w.x);
  find_record(w);
  warp_bit(w, w.x, w.y);
  a.when(P1).atomic_or(RZ, field_at(w.address, offsetof(BlockRecord, exited_warps)), w.x);
}

/// Goes to `others_remain` unless these are the block's last lanes.
void count_exits(Workspace& w, Label others_remain) {
  Assembler& a = w.code;
  const Pred leader = P1;
  find_record(w);
  elect_leader(w, leader, w.x, w.y);
  lanes_with(a, w.y, kExiting);
  a.count_bits(w.y, w.y);
  a.when(leader).atomic_add(w.x, field_at(w.address, offsetof(BlockRecord, exited_threads)), w.y);
  a.add(w.x, w.x, w.y);
  a.compare(P0, w.x, Compare::kEqual, w.spec.slot.threads, leader);
  a.any(P0, P0);
  a.when(!P0).branch(others_remain);
}

/// Other blocks of a cluster write to this one's shared memory, and fault if it has gone.
void wait_until_cluster_exits(Workspace& w) {
  Assembler& a = w.code;
  for_each_record_of_cluster(w, [&] {
    const Label again = a.label_here();
    a.load_global(w.x, field_at(w.address, offsetof(BlockRecord, exited_threads)));
    a.compare(P0, w.x, Compare::kNotEqual, w.spec.slot.threads);
    a.any(P0, P0);
    a.when(P0).branch(again);
  });
}

/// Each lane lets its copies land before it is counted out, so the last one finds the block at rest.
void save_if_last(Workspace& w, Label done) {
  Assembler& a = w.code;
  flush_copies(w);
  a.fence();
  count_exits(w, done);
  w.load_control(w.x, offsetof(Control, flags));
  a.compare(P0, w.x, Compare::kNotEqual, 0U);
  a.any(P0, P0);
  a.when(!P0).branch(done);
  if (w.spec.clustered()) wait_until_cluster_exits(w);
  find_entry(w, done);
  a.fence();
  if (w.spec.analysis.has_proxies) {
    write_back_mbarriers(a);
    fence_proxies(a);
  }
  if (w.spec.slot.shared_bytes > 0) copy_shared(w);
  copy_record(w, Direction::kSave);
}

}  // namespace

void flush_copies(Workspace& w) {
  if (w.spec.analysis.has_async_copies) w.code.flush_async_copies();
  if (!w.spec.analysis.has_proxies) return;
  flush_bulk_copies(w.code, w.predicates);
  w.code.fence();
  fence_proxies(w.code);
}

void copy_record(Workspace& w, Direction direction) {
  const Reg data = w.temp + 2;
  load_slot(w, w.temp);
  advance(w, w.temp, w.spec.slot.block_record(), w.x);
  find_record(w);
  for (size_t at = 0; at < sizeof(BlockRecord); at += 16) {
    const At live = field_at(w.address, at), saved = field_at(w.temp, at);
    w.code.load_global(data, direction == Direction::kSave ? live : saved, Width::k128);
    w.code.store_global(direction == Direction::kSave ? saved : live, data, Width::k128);
  }
}

void emit_save_block(Workspace& w, const Routines& routines) {
  Assembler& a = w.code;
  const Label done = a.label();
  a.bind(routines.thread_exit);
  if (w.spec.keeps_records()) note_exit(w);
  a.bind(routines.save_block);
  if (w.spec.keeps_records()) {
    save_if_last(w, done);
  } else if (w.spec.slot.shared_bytes > 0) {
    request_copy(w, done);
  }
  a.bind(done);
  a.mov(w.x, w.stop_point);
  a.mov(w.y, RZ);
  a.jump(w.x);
}

}  // namespace warpstop::rewrite
