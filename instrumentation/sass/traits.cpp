#include "instrumentation/sass/traits.h"

#include <array>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {
namespace {

constexpr unsigned kSpecialToUniform = 0x9c3;

/// Whether the last instruction of `code` reads any of the eight bytes at an offset in constant bank 0.
bool reads_launch_constant(const Architecture& architecture, std::span<const Instruction> code, uint32_t offset) {
  const std::optional<Constant> read = constant_read(architecture, code);
  return read && read->bank == 0 && read->offset < offset + 8 && offset < read->offset + constant_size(code.back());
}

}  // namespace

bool is_atomic(Instruction instruction) {
  constexpr unsigned kAtom = 0x18a, kRed = 0x18e, kAtomFloat = 0x1a2, kAtomgFloat = 0x1a3, kRedFloat = 0x1a6;
  return is_operation_between(instruction, kAtom, kRed) ||
         is_operation(instruction, {kAtomFloat, kAtomgFloat, kRedFloat, op::kAtomg, op::kAtomgCas});
}

bool communicates(Instruction instruction) {
  constexpr unsigned kLd = 0x180, kSt = 0x185;
  return is_operation(instruction, {kLd, kSt, op::kLdg, op::kStg, op::kLds, op::kSts}) || is_atomic(instruction);
}

bool writes_surface(Instruction instruction) {
  constexpr unsigned kFirstAtomic = 0x193, kLastAtomic = 0x196, kFirstStore = 0x19b, kLastReduction = 0x1a0;
  return is_operation_between(instruction, kFirstAtomic, kLastAtomic) ||
         is_operation_between(instruction, kFirstStore, kLastReduction);
}

bool uses_texture_or_surface(Instruction instruction) {
  return is_texture_load(instruction) || writes_surface(instruction);
}

bool reads_window(const Architecture& architecture, std::span<const Instruction> code) {
  if (opcode_of(code.back()) == op::kS2r || opcode_of(code.back()) == kSpecialToUniform) {
    return code.back().get(field::kSpecial) == static_cast<unsigned>(Special::kSharedWindowHigh);
  }
  return reads_launch_constant(architecture, code, architecture.local_window) ||
         (architecture.shared_window && reads_launch_constant(architecture, code, *architecture.shared_window));
}

std::optional<std::string_view> placement_read(const Architecture& architecture, std::span<const Instruction> code) {
  constexpr unsigned kCs2ur = 0x8cb, kWarpSlot = 0x03, kMultiprocessor = 0x43;
  constexpr std::array kSpecialReads{op::kS2r, op::kCs2r, kSpecialToUniform, kCs2ur};
  if (std::ranges::count(kSpecialReads, opcode_of(code.back())) != 0) {
    if (code.back().get(field::kSpecial) == kMultiprocessor) return "%smid";
    if (code.back().get(field::kSpecial) == kWarpSlot) return "%warpid";
  }
  return reads_launch_constant(architecture, code, architecture.grid_id) ? std::optional("%gridid") : std::nullopt;
}

}  // namespace warpstop::sass
