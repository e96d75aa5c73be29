#pragma once

// Why a launch has stopped, to and from a snapshot's manifest.

#include "runtime/control/reports.h"
#include "runtime/snapshot/manifest.h"

namespace warpstop::commands {

void save_report(const control::StopReport& report, snapshot::Manifest& manifest);
/// The reason is kSnapshot after a step, and for a file that does not say why it stopped.
control::StopReport saved_report(const snapshot::Manifest& manifest);

}  // namespace warpstop::commands
