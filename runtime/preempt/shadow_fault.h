#pragma once

#include "instrumentation/rewrite/rewriter.h"
#include "runtime/device/device.h"

namespace warpstop::preempt {

/// A device knows only the shadow's code. This is the same fault, with its address and its message in the kernel's own.
device::Fault in_original_code(const device::Fault& fault, const rewrite::LinkedKernel& linked,
                               const rewrite::Shadow& shadow);

}  // namespace warpstop::preempt
