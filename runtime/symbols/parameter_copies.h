#pragma once

#include <optional>
#include <vector>

#include "runtime/symbols/register_map.h"
#include "runtime/symbols/source_map.h"

namespace warpstop::symbols {

/// Described at Symbols::copies_of_parameters().
std::optional<std::vector<ParameterCopy>> find_parameter_copies(SourceMap& map, const RegisterMap& registers,
                                                                CodeAddress address, uint32_t offset, uint32_t size);

}  // namespace warpstop::symbols
