#pragma once

#include <functional>
#include <vector>

#include "runtime/symbols/flow.h"
#include "runtime/symbols/ptx_listing.h"

namespace warpstop::symbols {

/// Flow::starts_of() for optimized code, with a start for each trip of an unrolled loop where they can be told apart.
/// `labelled` are the instructions that have the line.
/// `is_later` tells whether an instruction belongs to a later line of the same call.
///
/// No record says what was unrolled. The evidence is that a line's instructions repeat: in the PTX with other lines
/// between them, or several times over in one loop and once in the loop or the code that takes the remaining trips.
std::vector<Flow::Start> starts_of_trips(const Flow& flow, const PtxListing::Code& ptx,
                                         const std::vector<uint32_t>& labelled,
                                         const std::function<bool(uint32_t)>& is_later);

}  // namespace warpstop::symbols
