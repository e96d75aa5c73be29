#pragma once

// `verify` and `race` run a launch many times, and wind memory back in between. A program must see one plain run.

#include <functional>
#include <vector>

#include "runtime/preempt/execution.h"

namespace warpstop::preempt {

/// Returns the memory to wind back between runs of a launch.
///
/// In a program, a trial run finds that memory. It stops before each write outside the memory known so far, and is then
/// undone. Pinned and managed memory is left out unless the kernel writes it, since host threads may be using it.
/// `while_running` is called often meanwhile.
///
/// Throws Refusal if the kernel does something that cannot be undone. Nothing has then changed. Throws device::Fault if
/// it faults.
std::vector<device::Range> memory_to_rewind(const device::Launch& launch, const Options& options,
                                            const std::function<void()>& while_running = {});

}  // namespace warpstop::preempt
