#pragma once

// A Stop and the memory that the debugger can read are not always all of a launch's state. The driver has some too.
// Reasons are worded to follow "because", with the kernel as "it".

#include <optional>
#include <string>

#include "instrumentation/rewrite/kernel_code.h"
#include "runtime/state/stop.h"

namespace warpstop::preempt {

/// Why putting memory back would not undo all that the kernel does; none if it would, printed output aside.
std::optional<std::string> why_irreversible(rewrite::KernelCode code);

/// The same, for surfaces alone.
std::optional<std::string> why_surfaces_are_irreversible(rewrite::KernelCode code);

/// Why a stop could not go on in another process, even with all memory at the same addresses; none if it could.
std::optional<std::string> why_immovable(rewrite::KernelCode code, const state::Stop& stop);

/// Whether threads may hold generic addresses of local or shared memory.
bool uses_windows(rewrite::KernelCode code);

}  // namespace warpstop::preempt
