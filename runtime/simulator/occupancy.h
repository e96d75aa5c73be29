#pragma once

// What a launch takes of a machine.

#include "runtime/simulator/machine.h"

namespace warpstop::simulator {

/// The size that a kernel declares for its blocks or its clusters.
std::optional<Dim3> declared_size(const cubin::Kernel& kernel, cubin::AttributeId id);
/// `shape`, with the cluster that the kernel declares if the launch names none.
LaunchShape with_declared_cluster(const cubin::Kernel& kernel, LaunchShape shape);
/// Of one block, with the reserved part.
uint64_t shared_size(const Architecture& architecture, const cubin::Kernel& kernel, const LaunchShape& shape);
uint32_t stack_size(const Machine& machine, const cubin::Kernel& kernel);
/// The largest block that its registers and its launch bounds allow.
uint32_t most_threads(const Architecture& architecture, const cubin::Kernel& kernel);
uint32_t blocks_per_multiprocessor(const Architecture& architecture, const cubin::Kernel& kernel,
                                   const LaunchShape& shape);

/// Why the hardware would refuse a launch; empty if it would not.
std::string obstacle(const Machine& machine, const cubin::Kernel& kernel, const LaunchShape& shape);
/// How many blocks the machine holds at once, in whole clusters; 0 if the hardware would refuse the launch.
uint32_t resident_blocks(const Machine& machine, const cubin::Kernel& kernel, const LaunchShape& shape);

}  // namespace warpstop::simulator
