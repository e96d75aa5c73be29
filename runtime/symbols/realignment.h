#pragma once

#include <optional>

#include "runtime/symbols/call_frames.h"
#include "runtime/symbols/flow.h"

namespace warpstop::symbols {

/// Where a function keeps its caller's R1 just before an instruction, if it rounds R1 down for an over-aligned local.
/// The call frame table does not tell of that: its CFA still finds the frame's own slots, but is not the caller's R1.
/// None for other functions. The rule is kUndefined if the value cannot be found.
std::optional<SavedRegister> find_kept_stack_pointer(const cubin::Cubin& cubin, const Flow& flow,
                                                     const CallFrameTable& table, CodeAddress address);

}  // namespace warpstop::symbols
