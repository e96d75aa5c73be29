#pragma once

#include "instrumentation/driver/own_kernels.h"
#include "runtime/device/device.h"

namespace warpstop::device {

/// A checkpoint that is kept, compared and restored on the GPU, by kernels on `stream`. Null if that would leave too
/// little memory free, or if kernels cannot reach one of the ranges.
std::unique_ptr<Checkpoint> checkpoint_on_gpu(CUcontext context, CUstream stream, const driver::Helpers& helpers,
                                              std::span<const Range> ranges);

}  // namespace warpstop::device
