#include "instrumentation/sass/effects.h"

#include <algorithm>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {
namespace {

bool is_any_form_of(Instruction instruction, std::initializer_list<unsigned> opcodes) {
  const unsigned operation = op::operation(opcode_of(instruction));
  return std::ranges::any_of(opcodes, [&](unsigned opcode) { return op::operation(opcode) == operation; });
}

bool is_operation_between(Instruction instruction, unsigned first, unsigned last) {
  const unsigned operation = op::operation(opcode_of(instruction));
  return first <= operation && operation <= last;
}

bool sets_only_predicates(Instruction instruction) {
  constexpr unsigned kFsetp = 0x20b, kHsetp2 = 0x234, kPlop3 = 0x81c;
  return is_any_form_of(instruction, {op::kIsetp, op::kUisetp, kFsetp, op::kDsetp, kHsetp2, kPlop3});
}

constexpr unsigned kS2urAnyTarget = 0x9c3, kR2urFromSm90 = 0x2ca, kR2urUpToSm89 = 0x3c2;

}  // namespace

bool accesses_memory(Instruction instruction) {
  constexpr unsigned kFirstTexture = 0x160, kLastMemory = 0x1bf, kLoadMatrix = 0x83b;
  if (is_any_form_of(instruction, {op::kLdc, op::kLdcu, op::kLdl, op::kStl})) return false;
  return is_operation_between(instruction, kFirstTexture, kLastMemory) || is_any_form_of(instruction, {kLoadMatrix});
}

bool stores_local(Instruction instruction) { return is_any_form_of(instruction, {op::kStl}); }

bool only_prepares(Instruction instruction) {
  if (is_any_form_of(instruction, {op::kLdl, op::kStl})) {
    return instruction.get(field::kSourceA) == kStackPointer.number;
  }
  if (destination_of(instruction) == kStackPointer) return true;
  // The compiler spreads moves over its pipelines as RZ * RZ + value.
  constexpr unsigned kHfma2Mma = 0x235, kHfma2 = 0x231;
  if (is_any_form_of(instruction, {op::kImad, kHfma2Mma, kHfma2})) return instruction.get(field::kSourceA) == RZ.number;
  return is_any_form_of(instruction, {op::kMov, op::kUmov, op::kLdc, op::kUldc, op::kLdcu, op::kS2r, op::kCs2r,
                                      kS2urAnyTarget, kR2urFromSm90, kR2urUpToSm89, op::kNop, op::kBssy, op::kBsync,
                                      op::kBreak, op::kYield, op::kBmovRead, op::kBmovWrite});
}

uint32_t branch_target(unsigned sm, Instruction instruction, uint32_t offset) {
  return static_cast<uint32_t>(target_of({.sm = sm, .split_distance = sm >= 90}, instruction, offset));
}

bool compares(Instruction instruction) {
  const bool tests_bits =
      is_any_form_of(instruction, {op::kLop3}) && instruction.get(field::kPredicateOut) != PT.number;
  return tests_bits || sets_only_predicates(instruction);
}

std::optional<Reg> destination_of(Instruction instruction) {
  constexpr unsigned kSt = 0x385, kFirstUniform = 0x080, kLastUniform = 0x0df;
  const Reg destination{static_cast<uint8_t>(instruction.get(field::kDestination))};
  const bool self_move = opcode_of(instruction) == op::kMov && instruction.get(field::kSourceB) == destination.number;
  const bool writes_none =
      kind_of(instruction) != Kind::kPlain || sets_only_predicates(instruction) ||
      is_operation_between(instruction, kFirstUniform, kLastUniform) ||
      is_any_form_of(instruction, {kSt, op::kStg, op::kStl, op::kSts, op::kMembar, op::kNop, op::kBssy, op::kBmovWrite,
                                   op::kLdcu, kS2urAnyTarget, kR2urUpToSm89});
  return destination == RZ || self_move || writes_none ? std::nullopt : std::optional(destination);
}

}  // namespace warpstop::sass
