#pragma once

#include "runtime/simulator/architecture.h"

namespace warpstop::simulator {

/// Never throws for a word that it does not understand: that becomes an instruction that throws when it is executed.
/// With `list_slots`, the result says which registers it reads and writes.
Instruction decode(const Architecture& architecture, Encoding encoding, bool list_slots);

/// What the negate and absolute-value bits of an operand mean, if it has them.
enum class Signs : uint8_t { kNone, kInteger, kFloat, kHalves };

/// The forms of arithmetic, named by what A, B and C are.
enum Form : uint8_t { kRRR = 1, kRRImmediate, kRRConstant, kRImmediateR, kRConstantR, kRUniformR, kRRUniform };

/// Reads an instruction's fields and remembers which bits were read. Any other bit that is set makes the instruction
/// unknown, so a modifier is either interpreted or refused. On the uniform datapath, registers and predicates are
/// uniform ones.
class Decoder {
 public:
  Decoder(const Architecture& architecture, Encoding encoding, const Opcode& opcode, Instruction& result,
          bool list_slots);

  unsigned sm() const { return architecture_.sm; }
  unsigned form() const { return encoding_.get(kForm); }
  bool is_uniform() const { return uniform_; }

  uint32_t bits(Field field);
  int64_t signed_bits(Field field);
  bool bit(Field field) { return bits(field) != 0; }
  /// For what cannot change a result here, such as cache hints.
  void ignore(Field field) { bits(field); }
  void expect(Field field, uint32_t value);
  /// A field whose known values are those below `limit`.
  uint32_t choice(Field field, uint32_t limit);
  [[noreturn]] void refuse(Field field) const;
  /// Throws if a bit that is set has not been read.
  void finish() const;

  Destination destination(unsigned words = 1);
  Destination destination_at(Field field, unsigned words) { return named_register(field, words, uniform_, true); }
  Destination uniform_destination(unsigned words = 1);
  Predicate predicate_destination(Field field) { return predicate_destination(field, uniform_); }
  Predicate predicate_destination(Field field, bool uniform);
  /// Three bits, and a fourth that negates.
  Predicate predicate(Field field) { return predicate(field, uniform_); }
  Predicate predicate(Field field, bool uniform);

  /// The first of `words` consecutive registers.
  Source register_at(Field field, unsigned words = 1);
  Source uniform_at(Field field, unsigned words = 1);
  WideSource pair_at(Field field) { return widen(register_at(field, 2), Signs::kNone); }
  WideSource uniform_pair_at(Field field) { return widen(uniform_at(field, 2), Signs::kNone); }
  Source constant(Field offset = kConstantOffset);

  /// The operands of arithmetic. A is a register. One of B and C lies in bits 32 to 63, where the opcode's form allows
  /// an immediate, a constant or a uniform register; the other is a register in bits 64 to 71.
  Source a(Signs signs = Signs::kNone, unsigned words = 1);
  Source b(Signs signs = Signs::kNone, unsigned words = 1);
  Source c(Signs signs = Signs::kNone, unsigned words = 1);
  /// The second of two operands, which is always in bits 32 to 63. The forms of B and of C are different opcodes.
  Source only_b(Signs signs = Signs::kNone, unsigned words = 1);
  Source only_c(Signs signs = Signs::kNone, unsigned words = 1);
  bool c_is_in_low_word() const;
  bool has_immediate() const;
  /// Completes an operand of two words. A floating-point immediate is the high word.
  static WideSource widen(Source first, Signs signs);

  void note_read(Slot slot);
  void note_write(Slot slot);
  Instruction& instruction() { return result_; }

 private:
  Source note_operand(unsigned position, Source first, Signs signs, unsigned words);
  Source low_word_operand(Signs signs, unsigned words);
  Source high_word_operand(Signs signs, unsigned words);
  Source with_signs(Source source, Signs signs, Field negate, Field absolute);
  Destination named_register(Field field, unsigned words, bool uniform, bool written);

  const Architecture& architecture_;
  Encoding encoding_, unread_;
  Instruction& result_;
  bool uniform_, list_slots_;
};

}  // namespace warpstop::simulator
