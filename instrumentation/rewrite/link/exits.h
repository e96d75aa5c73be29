#pragma once

#include <set>

#include "instrumentation/rewrite/link/linked_kernel.h"

namespace warpstop::rewrite {

/// The exits that a thread can reach with no whole-block barrier since it last wrote to shared memory. At the others,
/// whichever thread stops later has seen all that this one wrote.
std::set<uint32_t> exits_after_shared_writes(const LinkedKernel& linked);

}  // namespace warpstop::rewrite
