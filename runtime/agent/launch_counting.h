#pragma once

#include "runtime/commands/service.h"

namespace warpstop::agent {

/// Counts this process's launches, and reports a fault of one that is not debugged. The service must never be
/// destroyed. Call it before interception starts.
void count_cuda_launches(commands::Service& service);

}  // namespace warpstop::agent
