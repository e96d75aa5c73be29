#pragma once

// A stop changes the order in which warps run, and so the result of a kernel that has a race. Delaying some warps does
// the same with nothing saved or restored, which distinguishes such a kernel from a fault in the debugger.

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "runtime/preempt/execution.h"

namespace warpstop::preempt {

struct DelayedDifference {
  std::string delayed;  ///< which warps, such as "the first warp of each block"
  device::Mismatch mismatch;
};

/// Runs a launch from `before` several times, with some warps delayed: at its start, after barriers and at the sites
/// that are suspected. None if memory is always as `expected`, or if it differs even with no warp delayed. A run is
/// given up when `poll` says so. Throws device::Fault.
std::optional<DelayedDifference> differs_when_delayed(const device::Launch& launch, const Options& options,
                                                      std::span<const cubin::CodeAddress> suspects,
                                                      device::Checkpoint& before, device::Checkpoint& expected,
                                                      const Poll& poll);

}  // namespace warpstop::preempt
