#include "instrumentation/sass/traits.h"

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {
namespace {

bool operation_within(Instruction instruction, unsigned first, unsigned last) {
  return instruction.get(field::kOperation) >= first && instruction.get(field::kOperation) <= last;
}

}  // namespace

bool is_atomic(Instruction instruction) {
  constexpr unsigned kAtom = 0x18a, kRed = 0x18e, kAtomFloat = 0x1a2, kAtomgFloat = 0x1a3, kRedFloat = 0x1a6;
  return operation_within(instruction, kAtom, kRed) || operation_within(instruction, kAtomFloat, kAtomgFloat) ||
         operation_within(instruction, kRedFloat, kRedFloat) ||
         operation_within(instruction, op::operation(op::kAtomg), op::operation(op::kAtomgCas));
}

bool communicates(Instruction instruction) {
  constexpr unsigned kLd = 0x180, kSt = 0x185;
  switch (instruction.get(field::kOperation)) {
    case kLd:
    case kSt:
    case op::operation(op::kLdg):
    case op::operation(op::kStg):
    case op::operation(op::kLds):
    case op::operation(op::kSts): return true;
    default: return is_atomic(instruction);
  }
}

bool writes_surface(Instruction instruction) {
  constexpr unsigned kFirstAtomic = 0x193, kLastAtomic = 0x196, kFirstStore = 0x19b, kLastReduction = 0x1a0;
  return operation_within(instruction, kFirstAtomic, kLastAtomic) ||
         operation_within(instruction, kFirstStore, kLastReduction);
}

bool uses_texture_or_surface(Instruction instruction) {
  return is_texture_load(instruction) || writes_surface(instruction);
}

bool reads_window(const Architecture& architecture, std::span<const Instruction> code) {
  constexpr unsigned kS2ur = 0x9c3;
  if (opcode_of(code.back()) == op::kS2r || opcode_of(code.back()) == kS2ur) {
    return code.back().get(field::kSpecial) == static_cast<unsigned>(Special::kSharedWindowHigh);
  }
  const std::optional<Constant> constant = constant_read(architecture, code);
  const auto overlaps = [&](uint32_t window) {
    return constant->offset < window + 8 && window < constant->offset + constant_size(code.back());
  };
  return constant && constant->bank == 0 &&
         (overlaps(architecture.local_window) || (architecture.shared_window && overlaps(*architecture.shared_window)));
}

}  // namespace warpstop::sass
