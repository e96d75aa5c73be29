#include "instrumentation/sass/placement.h"

#include <algorithm>
#include <array>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {

std::optional<std::string_view> placement_read(const Architecture& architecture, std::span<const Instruction> code) {
  constexpr unsigned kS2ur = 0x9c3, kCs2ur = 0x8cb, kWarpSlot = 0x03, kMultiprocessor = 0x43;
  constexpr std::array kSpecialReads{op::kS2r, op::kCs2r, kS2ur, kCs2ur};
  const Instruction instruction = code.back();
  if (std::ranges::count(kSpecialReads, opcode_of(instruction)) != 0) {
    if (instruction.get(field::kSpecial) == kMultiprocessor) return "%smid";
    if (instruction.get(field::kSpecial) == kWarpSlot) return "%warpid";
  }
  const uint32_t grid_id = architecture.sm >= 100 ? 0x140 : 0x30;
  const std::optional<Constant> constant = constant_read(architecture, code);
  if (constant && constant->bank == 0 && constant->offset < grid_id + 8 &&
      grid_id < constant->offset + constant_size(instruction)) {
    return "%gridid";
  }
  return std::nullopt;
}

}  // namespace warpstop::sass
