#pragma once

// The routines that a shadow has one copy of. docs/preemption.md tells how they work together.

#include "instrumentation/rewrite/codegen/workspace.h"

namespace warpstop::rewrite {

constexpr sass::Pred kExiting = sass::P3;

struct Routines {
  explicit Routines(sass::Assembler& code);

  /// Takes the place of the kernel's first instruction: it starts, skips, defers or restores the block.
  sass::Label entry;
  /// Saves the active lanes and exits. Wants an open workspace, with `stop_point` set.
  sass::Label save;
  /// The same, with the workspace's `group()` set too.
  sass::Label save_with_group;
  /// For lanes that are about to leave the device, which have kExiting set: sees to it that what the block's threads
  /// share is saved, if the block is. Wants an open workspace, and goes on at the code offset in `stop_point`.
  sass::Label save_block;
  /// The same, for lanes that have come to their end.
  sass::Label thread_exit;
  /// Where a warp's restored groups wait: the running one, and each other one by its lowest lane.
  sass::Label running_stub;
  std::array<sass::Label, kWaitStubs> wait_stubs;
};

void emit_save(Workspace& workspace, const Routines& routines);
void emit_save_block(Workspace& workspace, const Routines& routines);
/// `start` is the kernel's first instruction. `filtered` says whether any trap needs the thread filter.
void emit_entry(Workspace& workspace, const Routines& routines, sass::Label start, bool filtered);

/// Restores a block, or goes to `gone` if it has no slot.
void emit_restore(Workspace& workspace, const Routines& routines, sass::Label gone, bool filtered);

/// Marks the warp as running.
void clear_stop_hint(Workspace& workspace);
/// Leaves this warp's share of the thread filter in the spare barrier, where a trap can read it quickly.
void apply_filter(Workspace& workspace);
/// The first half of suspending a restored group: it makes sure that the lead is ready to take over at the YIELD.
void wake_running_group(Workspace& workspace);

/// Leaves `address` at this block's directory entry. With `if_absent` it goes there if the block has none, and
/// without, it claims one. Changes `x`, `y`, `temp` and `temp + 1`.
void find_entry(Workspace& workspace, std::optional<sass::Label> if_absent);

/// The pair `to` = the slot. Wants `address` at the directory entry.
void load_slot(Workspace& workspace, sass::Reg to);
/// Fills in the parts of the slot that are set on restoring. Wants `address` at the directory entry and `temp` at the
/// slot, and keeps only `temp`.
void choose_resume_targets(Workspace& workspace, const Routines& routines);
/// Leaves `address` at this warp's record. Wants `temp` at the slot; changes `x` and `y`.
void find_warp_record(Workspace& workspace);

/// Waits until the active lanes' asynchronous copies have landed.
void flush_copies(Workspace& workspace);

enum class Direction : uint8_t { kSave, kRestore };
/// Copies each lane's stack. Wants `address` at the thread's column of the slot; changes `x`, `y` and the pair
/// `cursor`.
void copy_stack(Workspace& workspace, Direction direction, sass::Reg cursor);
/// Copies the block's record. Wants `address` at the directory entry; changes all but `predicates` and `stop_point`.
void copy_record(Workspace& workspace, Direction direction);

inline sass::At field_at(sass::Reg base, uint64_t offset) { return {base, static_cast<int64_t>(offset)}; }
/// `to` = how many active lanes are below this one. Changes `spare`.
void rank_among_active(Workspace& workspace, sass::Reg to, sass::Reg spare);
/// Sets `leader` in the lowest active lane only. Changes both spares.
void elect_leader(Workspace& workspace, sass::Pred leader, sass::Reg spare, sass::Reg second_spare);
/// The pair `to` += bytes, of any size. Changes `spare`.
void advance(Workspace& workspace, sass::Reg to, uint64_t bytes, sass::Reg spare);

}  // namespace warpstop::rewrite
