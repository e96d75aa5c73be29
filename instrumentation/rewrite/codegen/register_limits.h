#pragma once

// With `setmaxnreg`, warps of a block hand registers to each other, and a warp must touch none above its limit. These
// functions expect an open workspace, and emit no test of the limit for a kernel that never changes it.

#include <functional>

#include "instrumentation/rewrite/codegen/workspace.h"

namespace warpstop::rewrite {

/// Notes in the block's record that this warp has a new limit. Changes `address`, `x` and `y`.
void note_register_limit(Workspace& workspace, uint32_t registers);
/// Loads this warp's present limit. Changes `address`, `x`, `y` and P0.
void load_register_limit(Workspace& workspace, sass::Reg to);
/// Gives a warp that has just been launched the limit in its block's record. An exit gives no registers back, so warps
/// that are about to exit must do this too. Changes `temp + 2` and UP0 as well.
void restore_register_limit(Workspace& workspace);
/// Emits `visit` for each register of the kernel, and skips those above the warp's `limit`. Changes P0.
void for_each_register(Workspace& workspace, sass::Reg limit, const std::function<void(sass::Reg)>& visit);

}  // namespace warpstop::rewrite
