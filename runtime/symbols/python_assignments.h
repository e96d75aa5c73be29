#pragma once

// Where a Python function assigns a name. Numba's debug information leaves many of those assignments out.

#include <optional>

#include "runtime/symbols/python_source.h"
#include "runtime/symbols/source_outline.h"

namespace warpstop::symbols {

struct PythonAssignments {
  PythonAssignments(std::span<const PythonStatement> function, std::string_view name);

  /// In the order of the source.
  std::vector<SourceOutline::Assignment> all;
  /// For each of them, the first line at which a thread may have made it: its own, or that of its outermost loop.
  std::vector<uint32_t> first_lines;
};

}  // namespace warpstop::symbols
