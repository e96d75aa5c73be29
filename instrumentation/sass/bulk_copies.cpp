#include "instrumentation/sass/bulk_copies.h"

#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {

std::optional<BulkCopy> bulk_copy_of(const Architecture& architecture, Instruction instruction) {
  constexpr unsigned kCopy = 0x3ba, kReduction = 0x3bb;
  constexpr Field kToShared{73, 1}, kFromShared{74, 1}, kMasksBytes{80, 1};
  const unsigned opcode = opcode_of(instruction);
  if (architecture.sm < 90 || (opcode != kCopy && opcode != kReduction)) return std::nullopt;
  if (opcode == kCopy && instruction.get(kMasksBytes) != 0) return std::nullopt;
  const auto from = uniform_operand(architecture, instruction, field::kSourceA);
  const auto to = uniform_operand(architecture, instruction, field::kSourceB);
  const auto granules = uniform_operand(architecture, instruction, field::kSourceC);
  if (!from || !to || !granules) return std::nullopt;
  return BulkCopy{{instruction.get(kFromShared) != 0, *from}, {instruction.get(kToShared) != 0, *to}, *granules};
}

std::optional<TensorCopy> tensor_copy_of(const Architecture& architecture, Instruction instruction) {
  constexpr unsigned kLoad = 0x5b4, kLoadWithOperand = 0x3b4, kStore = 0x3b5, kReduction = 0x3b6;
  constexpr Field kMode{82, 3};  // 0 for a tile
  const unsigned opcode = opcode_of(instruction);
  const bool loads = opcode == kLoad || opcode == kLoadWithOperand;
  if (architecture.sm < 90 || (!loads && opcode != kStore && opcode != kReduction)) return std::nullopt;
  const auto map = uniform_operand(architecture, instruction, field::kSourceA);
  const auto first = uniform_operand(architecture, instruction, field::kSourceB);
  if (!map || !first) return std::nullopt;
  TensorCopy copy{loads, *first, *map};
  // After the shared address come a load's mbarrier, and then the coordinates.
  if (instruction.get(kMode) == 0) copy.coordinate = UniformReg{static_cast<uint8_t>(first->number + (loads ? 2 : 1))};
  return copy;
}

}  // namespace warpstop::sass
