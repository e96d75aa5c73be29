#pragma once

#include "runtime/preempt/execution.h"

namespace warpstop::preempt {

/// Lists all that a launch could write: the program's allocations on its device, and its module's variables.
std::vector<device::Range> memory_of(const Execution& execution);

/// Copies the ranges as they are now: on the device if it has room, and else to the host.
std::unique_ptr<device::Checkpoint> make_checkpoint(device::Device& device, std::span<const device::Range> ranges);
/// Does what make_checkpoint() does, but throws Refusal for any failure.
std::unique_ptr<device::Checkpoint> checkpoint_or_refuse(device::Device& device, std::span<const device::Range> ranges);
std::unique_ptr<device::Checkpoint> checkpoint_on_host(device::Memory& memory, std::span<const device::Range> ranges);

}  // namespace warpstop::preempt
