#pragma once

#include <string>
#include <string_view>

namespace warpstop::control {

/// Whether a name or a shell pattern, as a user typed it, fits a kernel's symbol, or its C++ name with or without
/// namespaces and template arguments.
bool matches_kernel(const std::string& pattern, std::string_view kernel);

/// Whether a location's text is a pattern. A star does not make it one where C++ has stars, in `f<int*>`, `f(int*)` and
/// `operator*`, nor as the first character alone, where it means a function's first instruction.
bool is_kernel_pattern(std::string_view text);

}  // namespace warpstop::control
