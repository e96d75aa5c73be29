#pragma once

#include "runtime/preempt/execution.h"
#include "runtime/snapshot/manifest.h"

namespace warpstop::replay {

/// Where a stopped launch's memory, variables and functions are. The focus and the sources are for the caller to add.
snapshot::Manifest manifest_of(preempt::Execution& execution);

}  // namespace warpstop::replay
