#pragma once

#include "runtime/symbols/source_map.h"

namespace warpstop::symbols {

/// Numba clears dead variables where a block begins or ends, and gives that code the line of some nearby statement.
/// This adds it to a section's fillers. `source` is the text of the function's file, or empty if that cannot be read.
void add_numba_fillers(SourceMap& map, uint32_t section, std::span<const std::string> source,
                       std::vector<bool>& fillers);

}  // namespace warpstop::symbols
