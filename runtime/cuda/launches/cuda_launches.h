#pragma once

#include "runtime/debugger/service.h"

namespace warpstop::cuda {

/// Tells the user something while the control thread is held up.
using Report = std::function<void(const std::string&)>;

/// Hands this process's modules and launches to the debugger from now on, which must never be destroyed. With
/// `devices`, it debugs only those on the GPUs listed. Throws an Error if the driver is too old, or CUPTI is missing or
/// taken.
void feed_launches(debugger::Service& service, const std::optional<std::vector<int>>& devices, Report report);

}  // namespace warpstop::cuda
