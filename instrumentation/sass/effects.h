#pragma once

// What an instruction does, as far as source-level debugging and the checks need to know.

#include <optional>

#include "instrumentation/sass/decode.h"

namespace warpstop::sass {

/// Whether it touches memory that other threads can see, or exchanges values between lanes.
bool accesses_memory(Instruction instruction);
bool stores_local(Instruction instruction);
/// Whether it computes nothing: a move, a read of a constant or a special register, or the upkeep of convergence
/// or of the stack.
bool only_prepares(Instruction instruction);
/// Where a direct branch or call goes, on any architecture: also one whose kernels cannot be rewritten.
uint32_t branch_target(unsigned sm, Instruction instruction, uint32_t offset);
bool compares(Instruction instruction);
/// The first register that it may change. A move of a register to itself changes none.
std::optional<Reg> destination_of(Instruction instruction);

/// A move between registers, or a load or store of local memory.
struct Copy {
  enum class Kind : uint8_t { kMove, kLoad, kStore };
  Kind kind = Kind::kMove;
  Reg data;   ///< the first register that is written or stored
  Reg other;  ///< the source of a move, or the base of an address
  int32_t offset = 0;
  unsigned words = 1;
};
std::optional<Copy> copy_of(Instruction instruction);
/// Returns how many registers it may change, from destination_of() on. For matrix products, atomics and surface loads
/// that is an upper bound.
unsigned destination_count(unsigned sm, Instruction instruction);
/// Whether a register is in the second destination, which texture reads and 256-bit loads have.
bool is_in_second_destination(Instruction instruction, Reg reg);
/// A mask of the bytes of its destination that it leaves as they are, as when it packs a 16-bit value.
unsigned kept_bytes(Instruction instruction);

}  // namespace warpstop::sass
