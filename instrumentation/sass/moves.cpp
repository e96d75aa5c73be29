#include "instrumentation/sass/moves.h"

#include "instrumentation/sass/sources.h"

namespace warpstop::sass {
namespace {

class MoveDecoder : SourceDecoder {
 public:
  using SourceDecoder::SourceDecoder;

  std::optional<Move> decode() const {
    constexpr unsigned kFsel = 0x008, kPrmt = 0x016, kMovm = 0x03a, kShfl = 0x189;
    using op::operation;
    if (reads_shared_window()) return Move{Kind::kSharedWindow};
    if (is_half_immediate()) return Move{Kind::kChoice, {low()}};
    switch (get(field::kOperation)) {
      case operation(op::kMov): return copy();
      case operation(op::kCs2r): return zeros();
      case operation(op::kLdc): return uniform();
      case operation(op::kSel): return selection();
      case kFsel: return Move{Kind::kChoice, {a(), low()}};
      case kPrmt: return permutation();
      case operation(op::kShf): return shift();
      case operation(op::kLop3): return Move{Kind::kLogic, {a(), b(), c()}, get(field::kLookupTable)};
      case operation(op::kIadd3): return sum({a(), b(), c()}, 1);
      case operation(op::kViadd): return architecture_.sm >= 90 ? sum({a(), low()}, 1) : std::nullopt;
      case operation(op::kIadd): return architecture_.sm >= 120 ? sum({a(), low()}, 1, 1 + bits(73)) : std::nullopt;
      case operation(op::kLea): return sum({a(), b()}, bit(80) ? 0 : 1U << bits(75, 5));
      case operation(op::kImad): return sum({a(), c()}, b().file == File::kImmediate ? b().value : 0);
      case operation(op::kImadWide): return sum({a(), c()}, 0, 2);
      case kShfl:
      case kMovm: return Move{Kind::kShuffle, {a()}};
      default: return std::nullopt;
    }
  }

  std::optional<FloatOperand> merged() const {
    const bool to_bytes = architecture_.sm >= 89 && bit(87), to_tf32 = architecture_.sm >= 90 && bit(86);
    if (!is_operation(instruction_, {0x03e}) || to_tf32 || !(to_bytes || bit(78))) return std::nullopt;
    FloatOperand operand = c();
    operand.byte = 2 * bits(72);
    return operand;
  }

 private:
  using Kind = Move::Kind;

  bool reads_shared_window() const {
    if (opcode_of(instruction_) == op::kS2r) return Special(get(field::kSpecial)) == Special::kSharedWindowHigh;
    const std::optional<uint32_t> window = architecture_.shared_window;
    return window && is_operation(instruction_, {op::kMov, op::kLdc}) &&
           constant_base(architecture_, instruction_) == Constant{0, *window + 4};
  }

  /// The compiler spreads moves over its pipelines as RZ * RZ + value.
  bool is_half_immediate() const {
    const unsigned opcode = opcode_of(instruction_);
    const bool fuses =
        opcode == op::kHfma2ImmediateAddend || (opcode == op::kHfma2MmaImmediateAddend && architecture_.sm < 120);
    return fuses && get(field::kSourceA) == RZ.number && get(field::kSourceC) == RZ.number;
  }

  std::optional<Move> copy() const {
    constexpr Field kLowWord{24, 32}, kHighWord{56, 32};
    if (form() != kImmediateC) return Move{Kind::kChoice, {low()}, 0, 1 + bits(80)};
    return Move{Kind::kChoice, {{File::kImmediate, get(kLowWord)}}, 0, 2, get(kHighWord)};
  }

  std::optional<Move> zeros() const {
    if (get(field::kSpecial) != RZ.number) return std::nullopt;
    return Move{Kind::kChoice, {{File::kRegister, RZ.number}}, 0, 1 + bits(80)};
  }

  Move uniform() const { return {.kind = Kind::kUniform, .words = register_count(width_of(instruction_))}; }

  /// The forms of 64 bits are those that other instructions use for a third source.
  Move selection() const {
    if (!c_is_low()) return {Kind::kChoice, {a(), low()}};
    const FloatOperand second = form() == kConstantC ? FloatOperand{File::kRegister, get(field::kSourceB)} : low();
    return {Kind::kChoice, {a(), second}, 0, 2};
  }

  std::optional<Move> permutation() const {
    if (b().file != File::kImmediate || bits(72, 3) != 0) return std::nullopt;
    uint32_t digits = 0;
    for (unsigned at = 0; at < 16; at += 4) digits |= std::min(b().value >> at & 0xf, Move::kOtherByte) << at;
    // The digits from 8 on spread a byte's sign.
    return Move{Kind::kPermute, {a(), c()}, digits | (digits & 0x8888) >> 3};
  }

  /// It shifts the 64 bits C:A, and keeps one word.
  std::optional<Move> shift() const {
    if (b().file != File::kImmediate || b().value % 8 != 0 || b().value >= 32) return std::nullopt;
    const uint32_t count = b().value / 8, filler = bit(73) || !bit(76) ? Move::kZeroByte : Move::kOtherByte;
    uint32_t digits = 0;
    for (unsigned byte = 0; byte < 4; ++byte) {
      const uint32_t from = 4 * bits(80) + (bit(76) ? byte + count : byte - count);
      digits |= (from < 8 ? from : filler) << 4 * byte;
    }
    return Move{Kind::kPermute, {a(), c()}, digits};
  }

  /// A carry or a negation makes it more than a merging of bytes, which an unknown term stands for.
  std::optional<Move> sum(std::vector<FloatOperand> terms, uint32_t factor, unsigned words = 1) const {
    const bool plain = !bit(74) && std::ranges::none_of(terms, &FloatOperand::negated);
    if (!plain) {
      terms.insert(terms.begin(), {File::kImmediate, 1});
      factor = 0;
    }
    return Move{Kind::kSum, std::move(terms), factor, words};
  }
};

}  // namespace

std::optional<Move> move_of(const Architecture& architecture, Instruction instruction) {
  return MoveDecoder(architecture, instruction).decode();
}

std::optional<FloatOperand> merged_half(const Architecture& architecture, Instruction instruction) {
  return MoveDecoder(architecture, instruction).merged();
}

std::optional<std::pair<Reg, unsigned>> matrix_registers(Instruction instruction) {
  constexpr unsigned kLdsm = 0x83b, kStsm = 0x844;
  constexpr Field kMatrices{72, 2};
  const unsigned opcode = opcode_of(instruction);
  if (opcode != kLdsm && opcode != kStsm) return std::nullopt;
  return std::pair(register_at(instruction, opcode == kLdsm ? field::kDestination : field::kSourceB),
                   1U << instruction.get(kMatrices));
}

std::optional<FloatType> atomic_float_type(const Architecture& architecture, Instruction instruction) {
  if (architecture.sm >= 90) {
    if (!is_operation(instruction, {0x1a2, 0x1a3, 0x1a6})) return std::nullopt;
    const uint64_t code = instruction.get({73, 4});
    return code < 3    ? FloatType::kHalf
           : code < 6  ? FloatType::kBfloat16
           : code < 15 ? FloatType::kFloat
                       : FloatType::kDouble;
  }
  if (!is_operation(instruction, {0x18a, 0x18e, 0x1a8})) return std::nullopt;
  switch (instruction.get({73, 3})) {
    case 3: return FloatType::kFloat;
    case 4: return FloatType::kHalf;
    case 6: return FloatType::kDouble;
    default: return std::nullopt;
  }
}

bool is_bulk_store(Instruction instruction) {
  constexpr unsigned kTensorStore = 0x1b5, kTensorReduction = 0x1b6, kBulkCopy = 0x1ba, kBulkReduction = 0x1bb;
  constexpr Field kToShared{73, 1};
  if (is_operation(instruction, {kBulkCopy, kBulkReduction})) return instruction.get(kToShared) == 0;
  return is_operation(instruction, {kTensorStore, kTensorReduction});
}

bool is_surface_store(Instruction instruction) { return is_operation_between(instruction, 0x19b, 0x1a0); }

bool sets_uniform_constant(Instruction instruction) { return opcode_of(instruction) == op::kUmov; }

bool may_write(Instruction instruction, Pred predicate) {
  constexpr unsigned kFsel = 0x008, kPrmt = 0x016, kFirstHalf = 0x030, kLastHalf = 0x032, kF2fp = 0x03e;
  // These are common, and their unused fields name P0.
  const bool writes_none =
      is_operation(instruction, {op::kMov, op::kSel, kFsel, kPrmt, op::kShf, kF2fp, op::kLdc, op::kUldc, op::kS2r}) ||
      is_operation_between(instruction, 0x020, 0x023) || is_operation_between(instruction, kFirstHalf, kLastHalf) ||
      is_operation_between(instruction, 0x104, 0x113) || is_operation_between(instruction, 0x183, 0x188);
  if (writes_none) return false;
  if (is_operation(instruction, {op::kImad})) return instruction.get(field::kPredicateOut) == predicate.number;
  return is_operation(instruction, {op::kR2p}) || instruction.get(field::kPredicateOut) == predicate.number ||
         instruction.get(field::kSecondPredicateOut) == predicate.number;
}

}  // namespace warpstop::sass
