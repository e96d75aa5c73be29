#pragma once

// A LaunchShape in the driver's terms. All of these work in the current context, and throw an Error if a call fails.

#include "runtime/cuda/driver/driver.h"
#include "support/bytes.h"
#include "support/grid.h"

namespace warpstop::driver {

/// Raises a function's limits to what a shape needs. Only for the debugger's own functions.
void allow_shape(CUfunction function, const LaunchShape& shape);
/// How many blocks the whole device holds at once; 0 if it cannot launch them.
uint32_t resident_blocks(CUfunction function, const LaunchShape& shape);
void launch(CUfunction function, const LaunchShape& shape, CUstream stream, ByteView parameters);
/// An executable graph of one kernel, or with null of nothing.
CUgraphExec instantiate(const CUDA_KERNEL_NODE_PARAMS* only_kernel);

}  // namespace warpstop::driver
