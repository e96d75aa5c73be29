#pragma once

// A file can have good checksums and still hold nonsense. These check all that the debugger's other layers take for
// granted of a stop, and throw an Error that says what is wrong.

#include "runtime/snapshot/manifest.h"
#include "runtime/state/stop.h"

namespace warpstop::snapshot {

/// All of a stop but its blocks.
void check_launch(const state::Stop& stop);
void check_block(const state::Stop& stop, const state::Block& block);
void check_manifest(const Manifest& manifest, const state::Stop& stop);

}  // namespace warpstop::snapshot
