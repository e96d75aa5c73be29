#pragma once

#include <string_view>

#include "runtime/symbols/symbols.h"

namespace warpstop::symbols {

/// Why a cubin describes no local variables, and what gives them, as sentences. Empty if it does describe them.
std::string_view why_no_variables(const Symbols& symbols);

}  // namespace warpstop::symbols
