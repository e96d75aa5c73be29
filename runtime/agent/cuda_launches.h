#pragma once

#include <optional>
#include <vector>

#include "runtime/commands/service.h"

namespace warpstop::agent {

/// Hands this process's modules and launches to the debugger from now on. With `devices`, only those on the GPUs
/// listed. Throws an Error if the driver is too old, or CUPTI is missing or taken.
void intercept_cuda_launches(commands::Service& service, const std::optional<std::vector<int>>& devices);

}  // namespace warpstop::agent
