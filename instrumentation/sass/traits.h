#pragma once

// What an instruction tells of its kernel as a whole: which state it depends on, and where its threads can meet.

#include <optional>
#include <span>
#include <string_view>

#include "instrumentation/sass/architecture.h"
#include "instrumentation/sass/instruction.h"

namespace warpstop::sass {

/// A load, store or atomic on memory that other threads can reach.
bool communicates(Instruction instruction);
bool is_atomic(Instruction instruction);
bool uses_texture_or_surface(Instruction instruction);
bool writes_surface(Instruction instruction);
/// Whether the last instruction of `code` asks where local or shared memory is among generic addresses.
bool reads_window(const Architecture& architecture, std::span<const Instruction> code);
/// If the last instruction of `code` asks where or in which launch its warp runs: PTX's name for what it reads.
std::optional<std::string_view> placement_read(const Architecture& architecture, std::span<const Instruction> code);

}  // namespace warpstop::sass
