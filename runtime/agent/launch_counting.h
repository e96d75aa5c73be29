#pragma once

#include "runtime/commands/launch_tally.h"

namespace warpstop::agent {

/// Counts this process's launches in a tally that is never destroyed. Call it before interception starts.
void count_cuda_launches(commands::LaunchTally& tally);

}  // namespace warpstop::agent
