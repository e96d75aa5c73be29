#pragma once

// Barriers made of words in a BlockRecord. The hardware's own would lose their arrivals at a stop, and nothing but an
// arrival releases a warp from them. Each function wants an open workspace and may change all of it. Those that wait
// leave P0 set if the warp gave up because the launch is stopping: it is then as if it had not come yet.

#include <functional>

#include "instrumentation/rewrite/codegen/workspace.h"
#include "instrumentation/sass/cooperation.h"

namespace warpstop::rewrite {

void emit_software_barrier(Workspace& workspace, const sass::BarrierOperands& barrier);
/// Either all four warps get through, or none does.
void emit_warpgroup_barrier(Workspace& workspace);
void arrive_at_cluster(Workspace& workspace);
void wait_for_cluster(Workspace& workspace);

/// Leaves `address` at this block's record. Changes `x` and `y`.
void find_record(Workspace& workspace);
/// The same for the first block of this cluster. Changes P5 too.
void find_first_record(Workspace& workspace);
/// Emits `visit` once for each block of this cluster, with `address` at its record. Between visits it changes what
/// find_first_record() does.
void for_each_record_of_cluster(Workspace& workspace, const std::function<void()>& visit);
/// `to` = this warp's bit in a mask of warps. Changes `spare`.
void warp_bit(Workspace& workspace, sass::Reg to, sass::Reg spare);

}  // namespace warpstop::rewrite
