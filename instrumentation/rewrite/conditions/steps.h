#pragma once

// The steps of a condition that can leave a lane undecided. Each may change the workspace's `address`, `x` and `y`,
// and every predicate but kUndecided, which it only sets.

#include "instrumentation/rewrite/codegen/workspace.h"
#include "instrumentation/rewrite/condition.h"
#include "instrumentation/sass/arithmetic.h"

namespace warpstop::rewrite {

constexpr sass::Pred kUndecided = sass::P1, kCarry = sass::P6;

/// A register that is zero in the lanes that will not use a step's value; none if all will.
using Needed = std::optional<sass::Reg>;

void set_where(sass::Assembler& code, sass::Pred where, sass::Pred flag, bool value);
/// Branches, with P0 clear, if a predicate is clear in every lane.
void skip_unless_any(sass::Assembler& code, sass::Pred of, sass::Label to);
/// Wants the workspace's `address` at `y` sorted pairs of start and end, at least one. Leaves it at the last that
/// starts at or below `address`, or else at the first. Changes the pair `spare`.
void search_ranges(Workspace& workspace, sass::Reg address, sass::Reg spare);

/// to = whether this lane will use the value, and `also`.
void test_needed(Workspace& workspace, sass::Pred to, Needed needed, sass::Pred also = sass::PT);
/// Copies a register, or a pair for a wide type.
void move_number(Workspace& workspace, sass::Number type, sass::Reg to, sass::Reg from);

/// The pair `to` = the generic address of offset 0 of shared, local or constant memory.
void emit_window(Workspace& workspace, sass::Reg to, Condition::Space space);

/// Replaces the address in the pair `value` by what is there, in the lanes where it is a good one. Changes the pair
/// `spare`.
void emit_checked_load(Workspace& workspace, const Condition& load, sass::Reg value, sass::Reg spare, Needed needed);
/// The load, if it is of a constant bank at an offset that is known to be good. False if nothing was emitted.
bool emit_known_load(Workspace& workspace, const Condition& load, sass::Reg to);

struct Division {
  sass::Number type;
  bool remainder = false;
  sass::Reg dividend;  ///< a pair, which gets the result
  sass::Reg divisor;   ///< a pair, which is changed
  sass::Reg spare;     ///< a pair; two pairs for 64-bit integers
};
/// Exact. A lane is undecided if it divides an integer by zero, or divides doubles of which one is finite, not zero,
/// and outside 2^-500 to 2^500.
void emit_division(Workspace& workspace, const Division& division, Needed needed);

}  // namespace warpstop::rewrite
