#pragma once

// The instructions that can make a NaN or an infinity, and those that end a kernel on purpose.

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "instrumentation/sass/architecture.h"
#include "instrumentation/sass/instruction.h"
#include "instrumentation/sass/operands.h"

namespace warpstop::sass {

/// In the order of the instructions' own field.
enum class Rounding : uint8_t { kNearest, kDown, kUp, kTowardZero };
constexpr Field kRoundingField{78, 2};

/// Where a call's first argument and its result are.
constexpr Reg kFirstArgument{4};

struct FloatOperand {
  enum class File : uint8_t { kRegister, kUniform, kImmediate, kConstant };

  File file = File::kRegister;
  /// The register's number, the constant's offset, or the immediate, which for a double is its high word.
  uint32_t value = 0;
  uint32_t bank = 0;
  bool negated = false, absolute = false;
};

struct FloatOperation {
  enum class Function : uint8_t {
    kAdd,
    kMultiply,
    kMultiplyAdd,
    kDivide,  ///< FCHK, which has both operands of the division that the instructions around it make
    kReciprocal,
    kReciprocalRoot,
    kRoot,
    kLog2,
    kExp2,
    kSine,
    kCosine,
    kNarrow,  ///< from double to float
    // No one instruction computes these two.
    kLog,
    kExp,
  };
  enum class Format : uint8_t { kFloat, kDouble, kHighWord };

  Function function = Function::kAdd;
  Format format = Format::kFloat;  ///< of the operands. The approximations read only the high word of a double
  std::vector<FloatOperand> operands;
  int scale = 0;  ///< a product is multiplied by two to this power
  Rounding rounding = Rounding::kNearest;
};

/// None for any other instruction, and for one that clamps its result.
std::optional<FloatOperation> float_operation(const Architecture& architecture, Instruction instruction);
/// For arithmetic on floats that float_operation() does not understand: its kind, as a plural.
std::optional<std::string_view> unknown_float_operation(const Architecture& architecture, Instruction instruction);

/// CUDA's logf() begins with an integer sum that nothing else makes. If this is it: the register with the argument.
std::optional<Reg> logarithm_argument(Instruction instruction);
/// Whether `code` ends with the reciprocal by which an integer division begins.
bool begins_integer_division(std::span<const Instruction> code);

/// BPT: what `__trap()` and `__brkpt()` become.
bool is_trap(Instruction instruction);
/// Whether `code` ends with the trap by which unoptimized functions check for room on the stack.
bool ends_stack_check(std::span<const Instruction> code);

}  // namespace warpstop::sass
