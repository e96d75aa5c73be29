#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "instrumentation/sass/architecture.h"
#include "instrumentation/sass/instruction.h"

namespace warpstop::sass {

/// If the last instruction of `code` asks where or in which launch its warp runs: PTX's name for what it reads.
std::optional<std::string_view> placement_read(const Architecture& architecture, std::span<const Instruction> code);

}  // namespace warpstop::sass
