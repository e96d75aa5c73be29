#pragma once

// The instructions that carry a value along, whole or in bytes, with no regard to its type. A value is followed
// through them to learn how it was made.

#include "instrumentation/sass/accesses.h"
#include "instrumentation/sass/floats.h"

namespace warpstop::sass {

struct Move {
  enum class Kind : uint8_t {
    kChoice,        ///< one of the sources
    kPermute,       ///< `detail` has a hexadecimal digit for each byte: which of the two sources' eight it is
    kLogic,         ///< `detail` is the truth table of three sources
    kSum,           ///< of the sources, after the first is multiplied by `detail`. With 0 that factor is not known
    kShuffle,       ///< the source, in some lane of the warp
    kUniform,       ///< a parameter or another word of a constant bank
    kSharedWindow,  ///< the high word of shared memory's generic addresses
  };
  /// The digits of a permutation for a byte that is zero, and for one that is a copy of none.
  static constexpr uint32_t kZeroByte = 8, kOtherByte = 9;

  Kind kind = Kind::kChoice;
  std::vector<FloatOperand> sources;
  uint32_t detail = 0;
  unsigned words = 1;                      ///< with two, the sources are pairs as well
  std::optional<uint32_t> high_immediate;  ///< the upper word of an immediate, if that is not its sign
};
/// None for any other instruction.
std::optional<Move> move_of(const Architecture& architecture, Instruction instruction);

/// For a conversion that fills only the low half of its result: the operand whose half goes above it.
std::optional<FloatOperand> merged_half(const Architecture& architecture, Instruction instruction);
/// The registers that `ldmatrix` fills or `stmatrix` stores; none for any other instruction.
std::optional<std::pair<Reg, unsigned>> matrix_registers(Instruction instruction);
/// The type of the numbers that an atomic works on, if they are floats.
std::optional<FloatType> atomic_float_type(const Architecture& architecture, Instruction instruction);
/// Whether it copies or adds from shared to global memory with the TMA unit.
bool is_bulk_store(Instruction instruction);
bool is_surface_store(Instruction instruction);
/// Whether it sets a uniform register to a constant, which is then its immediate.
bool sets_uniform_constant(Instruction instruction);
/// It errs toward yes.
bool may_write(Instruction instruction, Pred predicate);

}  // namespace warpstop::sass
