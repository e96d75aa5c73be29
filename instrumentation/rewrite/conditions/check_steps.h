#pragma once

// The steps of a condition that look for a bug. A kernel has thousands of them, so each is short, and shortest when
// all is well. Each leaves its answer in P0. It may change the workspace's `address`, `x` and `y`, its own operands,
// and every predicate but kUndecided.

#include "instrumentation/rewrite/conditions/steps.h"

namespace warpstop::rewrite {

/// Condition::Operation::kBadAccess. Changes the pair `address + 2` too, in which `executes` may be.
void emit_access_check(Workspace& workspace, const Condition& check, sass::Reg address, Needed executes);

/// Condition::Operation::kFloatError, for operands in three pairs from `first` on.
void emit_float_check(Workspace& workspace, const Condition& check, sass::Number type, sass::Reg first);

}  // namespace warpstop::rewrite
