#pragma once

#include "instrumentation/sass/assembler.h"
#include "instrumentation/sass/floats.h"

namespace warpstop::sass {

enum class Number : uint8_t { kU32, kS32, kU64, kS64, kF32, kF64 };

constexpr bool is_wide(Number type) { return type == Number::kU64 || type == Number::kS64 || type == Number::kF64; }
constexpr bool is_float(Number type) { return type == Number::kF32 || type == Number::kF64; }
constexpr bool is_signed(Number type) { return type == Number::kS32 || type == Number::kS64; }

/// Arithmetic on each kind of number. A wide one is in an aligned pair of registers, or is RZ; only 32-bit operands
/// may be immediates. A result may replace the first operand. Floats round to nearest and keep subnormals.
class Arithmetic {
 public:
  /// Operations on 64-bit integers overwrite `carry`.
  Arithmetic(Assembler& assembler, Pred carry) : as_(assembler), carry_(carry) {}

  void add(Number type, Reg to, Reg a, Source b) { add_signed(type, to, a, b, false, PT); }
  void subtract(Number type, Reg to, Reg a, Source b, Pred guard = PT) { add_signed(type, to, a, b, true, guard); }
  /// A 64-bit integer product overwrites `spare`.
  void multiply(Number type, Reg to, Reg a, Source b, Reg spare = RZ);
  /// A count from the type's width up shifts every bit out.
  void shift_left(Number type, Reg to, Reg a, Source count);
  void shift_right(Number type, Reg to, Reg a, Source count);
  /// The low word of an unsigned pair, after a shift.
  void shift_right_low(Reg to, Reg pair, Source count);

  /// to = (a compare b) && also. Only kNotEqual holds for a NaN.
  void compare(Number type, Pred to, Reg a, Compare compare, Source b, Pred also = PT);
  /// to = choose_a ? a : b
  void select(Reg to, Reg a, Source b, Pred choose_a);

  /// One of the types is a float. Towards integers it truncates and saturates; what a NaN gives depends on the types.
  void convert(Number to_type, Reg to, Number from_type, Reg from);
  /// The float for the binary16 number in the low half of `from`.
  void widen_half(Reg to, Reg from);
  /// Good to about 22 bits. For doubles it reads and writes only the high words of the pairs.
  void approximate_reciprocal(Number type, Reg to, Reg from);
  /// to = c + a * b, rounded once.
  void fused_add(Number type, Reg to, Reg a, Reg b, Reg c, Rounding rounding = Rounding::kNearest);
  /// Doubles, rounded once: to = c + a * b, and to = c - a * b.
  void fused_add(Reg to, Reg a, Reg b, Reg c) { fused(to, a, b, c, false); }
  void fused_subtract(Reg to, Reg a, Reg b, Reg c) { fused(to, a, b, c, true); }

  /// Loads from a constant bank, at the offset in a register.
  void load_constant(Reg to, uint32_t bank, Reg offset, Width width);
  /// Loads global memory that nothing writes while the kernel runs, so the multiprocessor's cache may serve it.
  void load_unchanging(Reg to, At from, Width width);

 private:
  void add_signed(Number type, Reg to, Reg a, Source b, bool negate_b, Pred guard);
  void emit_double(Instruction instruction, Assembler::Registers writes,
                   std::initializer_list<Assembler::Registers> reads, Pred guard = PT);
  void funnel_shift(uint64_t modifiers, Reg to, Reg low, Source count, Reg high);
  void fused(Reg to, Reg a, Reg b, Reg c, bool negate_product);

  Assembler& as_;
  Pred carry_;
};

}  // namespace warpstop::sass
