#pragma once

// Instructions that the line table gives a line which they are no part of. Each is known by its number.

#include <functional>
#include <map>
#include <vector>

#include "runtime/symbols/source_map.h"

namespace warpstop::symbols {

/// The outline of a file, by its index in the line table. Null if there is none.
using OutlineOfFile = std::function<const SourceOutline*(uint32_t)>;

/// In `-G` code, the moves and jumps that belong to no statement, mostly where paths meet.
std::vector<bool> find_fillers(const Flow& flow, PtxListing& listing, uint32_t section, const std::vector<Run>& runs,
                               const OutlineOfFile& outline);

/// In optimized code, what ptxas adds to a waiting loop gets the line of whatever came before the loop: its `YIELD`,
/// and a first try that is peeled off. This gives for each the instruction whose line it should have.
std::map<uint32_t, uint32_t> find_borrowed_lines(const Flow& flow, const PtxListing::Code& ptx);

/// Triton 3.9 gives each line of a piece of inline assembly the next source line, so a masked load, which follows the
/// moves of its `other` values, lands on a later statement. This gives by how many lines an instruction is too late.
uint32_t assembly_line_drift(const PtxListing::Code& ptx, uint32_t instruction);

}  // namespace warpstop::symbols
