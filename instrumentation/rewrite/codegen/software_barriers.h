#pragma once

// Software barriers are words in a BlockRecord. Hardware barriers would lose their arrivals at a stop, and only an
// arrival releases a warp from them. Each function expects an open workspace and may change all of it. Those that wait
// set P0 if the warp withdrew because the launch is stopping. It is then as if the warp had not arrived yet.

#include <functional>

#include "instrumentation/rewrite/codegen/workspace.h"
#include "instrumentation/sass/cooperation.h"

namespace warpstop::rewrite {

void emit_software_barrier(Workspace& workspace, const sass::BarrierOperands& barrier);
/// Waits for the four warps of a warpgroup. Either all four get through, or none does.
void emit_warpgroup_barrier(Workspace& workspace);
void arrive_at_cluster(Workspace& workspace);
void wait_for_cluster(Workspace& workspace);

/// Points `address` at this block's record. Changes `x` and `y`.
void find_record(Workspace& workspace);
/// Points `address` at the record of this cluster's first block. Changes `x`, `y` and P5.
void find_first_record(Workspace& workspace);
/// Emits `visit` once for each block of this cluster, with `address` at its record. Between visits it changes what
/// find_first_record() does.
void for_each_record_of_cluster(Workspace& workspace, const std::function<void()>& visit);
/// Sets `to` to this warp's bit in a mask of warps. Changes `spare`.
void warp_bit(Workspace& workspace, sass::Reg to, sass::Reg spare);

}  // namespace warpstop::rewrite
