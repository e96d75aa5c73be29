#pragma once

#include "tools/cli/launch_source.h"
#include "tools/cli/options.h"

namespace warpstop::cli {

/// The launch in the file that `warpstop open` names, on the device that the options choose.
/// Throws UsageError if the file cannot be used, and Error if the device cannot.
std::unique_ptr<LaunchSource> open_snapshot(const Options& options);

}  // namespace warpstop::cli
