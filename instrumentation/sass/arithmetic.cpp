// As in forms.cpp, a literal is an instruction's upper word: its modifiers and unused operands.

#include "instrumentation/sass/arithmetic.h"

#include "instrumentation/sass/encoding.h"
#include "support/error.h"

namespace warpstop::sass {
namespace {

using Timing = Assembler::Timing;

constexpr unsigned kFsetp = 0x20b, kFmul = 0x220, kFadd = 0x221, kFaddImmediate = 0x421;
constexpr unsigned kF2i = 0x305, kI2f = 0x306, kF2fWide = 0x310, kF2iWide = 0x311, kI2fWide = 0x312;

constexpr Field kNegatedB{63, 1}, kNegatedA{72, 1}, kNegatedC{75, 1};
constexpr Field kFloatCompare{76, 4}, kLowerComparison{68, 4}, kExtendsComparison{72, 1}, kSignedComparison{73, 1};
constexpr Field kSignedResult{72, 1}, kSignedSource{74, 1}, kResultSize{75, 2}, kSourceSize{84, 2};
constexpr unsigned kNotEqualOrUnordered = 13;

constexpr Reg kUnused{0};

Reg high_word(Reg pair) { return pair == RZ ? RZ : pair + 1; }

Reg pair_in(Source source) {
  ensure(!source.is_immediate, "a 64-bit operand is an immediate");
  return source.reg;
}

Assembler::Registers span_of(Number type, Reg first) { return {first, is_wide(type) ? 2U : 1U}; }

}  // namespace

void Arithmetic::emit_double(Instruction instruction, Assembler::Registers writes,
                             std::initializer_list<Assembler::Registers> reads, Pred guard) {
  const Architecture& architecture = as_.architecture();
  as_.stall(architecture.stalls_between_doubles);
  as_.when(guard).emit(instruction, architecture.doubles_are_tracked ? Timing::kVariable : Timing::kSlow, writes,
                       reads);
}

void Arithmetic::add_signed(Number type, Reg to, Reg a, Source b, bool negate_b, Pred guard) {
  if (type == Number::kF64) {
    Instruction instruction = Assembler::with_operands(op::kDadd, 0, to, a, kUnused);
    instruction.set(field::kSourceC, pair_in(b).number).set(kNegatedC, negate_b);
    return emit_double(instruction, {to, 2}, {{a, 2}, {b.reg, 2}}, guard);
  }
  if (b.is_immediate && negate_b) {
    return add_signed(type, to, a, type == Number::kF32 ? b.immediate ^ 0x80000000 : 0 - b.immediate, false, guard);
  }
  Instruction low = Assembler::with_operands(op::kIadd3, 0x07ffe0ff, to, a, b);
  if (type == Number::kF32) {
    low = Assembler::with_operands(kFadd, 0, to, a, b).set(field::kOpcode, b.is_immediate ? kFaddImmediate : kFadd);
  }
  if (negate_b) low.set(kNegatedB, 1);
  if (!is_wide(type)) return as_.when(guard).emit(low, Timing::kQuick, to, {a, b.reg});

  as_.when(guard).emit(low.set(field::kPredicateOut, carry_.number), Timing::kSlow, to, {a, b.reg});
  Instruction high = Assembler::with_operands(op::kIadd3, 0x007fe4ff, to + 1, high_word(a), high_word(pair_in(b)));
  high.set(field::kPredicateIn, carry_.encoded()).set(kNegatedB, negate_b);
  as_.when(guard).emit(high, Timing::kQuick, to + 1, {high_word(a), high_word(b.reg)});
}

void Arithmetic::multiply(Number type, Reg to, Reg a, Source b, Reg spare) {
  if (type == Number::kF64) {
    emit_double(Assembler::with_operands(op::kDmul, 0, to, a, pair_in(b)), {to, 2}, {{a, 2}, {b.reg, 2}});
  } else if (type == Number::kF32) {
    as_.emit(Assembler::with_operands(kFmul, 0x400000, to, a, b), Timing::kQuick, to, {a, b.reg});
  } else if (!is_wide(type)) {
    as_.multiply_add(to, a, b, RZ);
  } else {
    as_.multiply_add(spare, a, high_word(pair_in(b)), RZ);
    as_.multiply_add(spare, high_word(a), b, spare);
    as_.multiply_add_wide(to, a, b, RZ);
    as_.add(to + 1, to + 1, spare);
  }
}

void Arithmetic::funnel_shift(uint64_t modifiers, Reg to, Reg low, Source count, Reg high) {
  as_.emit(Assembler::with_operands(op::kShf, modifiers, to, low, count).set(field::kSourceC, high.number),
           Timing::kQuick, to, {low, count.reg, high});
}

void Arithmetic::shift_left(Number type, Reg to, Reg a, Source count) {
  constexpr uint64_t kLeftU64High = 0x10200;
  if (is_wide(type)) funnel_shift(kLeftU64High, to + 1, a, count, high_word(a));
  as_.shift_left(to, a, count);
}

void Arithmetic::shift_right(Number type, Reg to, Reg a, Source count) {
  constexpr uint64_t kRightS64 = 0x1000, kRightU64 = 0x1200, kRightS32High = 0x11400, kRightU32High = 0x11600;
  if (is_wide(type)) funnel_shift(is_signed(type) ? kRightS64 : kRightU64, to, a, count, high_word(a));
  funnel_shift(is_signed(type) ? kRightS32High : kRightU32High, is_wide(type) ? to + 1 : to, RZ, count,
               is_wide(type) ? high_word(a) : a);
}

void Arithmetic::shift_right_low(Reg to, Reg pair, Source count) {
  constexpr uint64_t kRightU64 = 0x1200;
  funnel_shift(kRightU64, to, pair, count, high_word(pair));
}

void Arithmetic::compare(Number type, Pred to, Reg a, Compare compare, Source b, Pred also) {
  const auto with_predicates = [&](Instruction instruction) {
    return instruction.set(field::kPredicateOut, to.number).set(field::kPredicateIn, also.encoded());
  };
  if (is_float(type)) {
    Instruction instruction = is_wide(type) ? Assembler::with_operands(op::kDsetp, 0x700000, kUnused, a, pair_in(b))
                                            : Assembler::with_operands(kFsetp, 0x700000, kUnused, a, b);
    instruction.set(kFloatCompare,
                    compare == Compare::kNotEqual ? kNotEqualOrUnordered : static_cast<unsigned>(compare));
    if (!is_wide(type)) return as_.emit(with_predicates(instruction), Timing::kSlow, RZ, {a, b.reg});
    emit_double(with_predicates(instruction), RZ, {{a, 2}, {b.reg, 2}});
    // Even a fixed latency may be longer than one stall can cover, if the next instruction is guarded by the result.
    return as_.architecture().doubles_are_tracked ? as_.wait_for_result() : as_.nop();
  }
  if (is_wide(type)) {
    as_.compare(carry_, a, compare, pair_in(b));
    a = high_word(a);
    b = high_word(b.reg);
  }
  Instruction instruction = Assembler::with_operands(op::kIsetp, 0x700070, kUnused, a, b);
  instruction.set(field::kCompare, static_cast<unsigned>(compare)).set(kSignedComparison, is_signed(type));
  if (is_wide(type)) instruction.set(kExtendsComparison, 1).set(kLowerComparison, carry_.encoded());
  as_.emit(with_predicates(instruction), Timing::kSlow, RZ, {a, b.reg});
}

void Arithmetic::select(Reg to, Reg a, Source b, Pred choose_a) {
  as_.emit(Assembler::with_operands(op::kSel, 0, to, a, b).set(field::kPredicateIn, choose_a.encoded()), Timing::kQuick,
           to, {a, b.reg});
}

void Arithmetic::convert(Number to_type, Reg to, Number from_type, Reg from) {
  constexpr uint64_t kTruncate = 0xc000, kNanToZero = 0x2000;
  const bool wide = is_wide(to_type) || is_wide(from_type);
  ensure(to_type != from_type && (is_float(to_type) || is_float(from_type)), "no instruction makes this conversion");
  Instruction instruction = Assembler::with_operands(kF2fWide, 0, to, kUnused, from);
  if (!is_float(from_type)) {
    instruction.set(field::kOpcode, wide ? kI2fWide : kI2f).set(kSignedSource, is_signed(from_type));
  } else if (!is_float(to_type)) {
    instruction =
        Assembler::with_operands(wide ? kF2iWide : kF2i, wide ? kTruncate : kTruncate | kNanToZero, to, kUnused, from);
    instruction.set(kSignedResult, is_signed(to_type));
  }
  instruction.set(kResultSize, is_wide(to_type) ? 3 : 2).set(kSourceSize, is_wide(from_type) ? 3 : 2);
  if (wide) as_.stall(as_.architecture().stalls_between_doubles);
  as_.emit(instruction, Timing::kVariable, span_of(to_type, to), {span_of(from_type, from)});
}

void Arithmetic::widen_half(Reg to, Reg from) {
  constexpr Field kHalvesOfB{60, 2};
  constexpr unsigned kLowHalf = 2;
  Instruction instruction = as_.architecture().widens_first_half
                                ? Assembler::with_operands(op::kHadd2, 0x4800, to, from, RZ).set(kNegatedB, 1)
                                : Assembler::with_operands(op::kHadd2, 0x4100, to, RZ, from);
  as_.emit(instruction.set(kHalvesOfB, kLowHalf), Timing::kSlow, to, {from});
}

void Arithmetic::approximate_reciprocal(Number type, Reg to, Reg from) {
  if (is_wide(type)) {
    to = to + 1;
    from = high_word(from);
  }
  as_.emit(Assembler::with_operands(op::kMufu, is_wide(type) ? 0x1800 : 0x1000, to, kUnused, from), Timing::kVariable,
           to, {from});
}

void Arithmetic::fused(Reg to, Reg a, Reg b, Reg c, bool negate_product) {
  Instruction instruction = Assembler::with_operands(op::kDfma, 0, to, a, b);
  instruction.set(field::kSourceC, c.number).set(kNegatedA, negate_product);
  emit_double(instruction, {to, 2}, {{a, 2}, {b, 2}, {c, 2}});
}

void Arithmetic::fused_add(Number type, Reg to, Reg a, Reg b, Reg c, Rounding rounding) {
  constexpr unsigned kFfma = 0x223;
  Instruction instruction = Assembler::with_operands(is_wide(type) ? op::kDfma : kFfma, 0, to, a, b);
  instruction.set(field::kSourceC, c.number).set(kRoundingField, static_cast<uint64_t>(rounding));
  if (is_wide(type)) return emit_double(instruction, {to, 2}, {{a, 2}, {b, 2}, {c, 2}});
  as_.emit(instruction, Timing::kQuick, to, {a, b, c});
}

void Arithmetic::load_constant(Reg to, uint32_t bank, Reg offset, Width width) {
  Instruction instruction = Assembler::with_operands(op::kLdc, 0, to, offset, kUnused);
  instruction.set(field::kMemoryWidth, static_cast<unsigned>(width)).set(field::kConstantBank, bank);
  as_.emit(instruction, Timing::kVariable, {to, register_count(width)}, {offset});
}

void Arithmetic::load_unchanging(Reg to, At from, Width width) {
  Instruction instruction = Assembler::with_operands(op::kLdg, 0x001e0100, to, from.base, kUnused);
  instruction.set(field::kMemoryOffset, from.offset).set(field::kMemoryWidth, static_cast<unsigned>(width));
  as_.emit(instruction.set(field::kMemoryOrder, as_.architecture().weak_order), Timing::kVariable,
           {to, register_count(width)}, {{from.base, 2}});
}

}  // namespace warpstop::sass
