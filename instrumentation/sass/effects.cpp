#include "instrumentation/sass/effects.h"

#include <algorithm>
#include <bit>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {
namespace {

bool sets_only_predicates(Instruction instruction) {
  constexpr unsigned kFsetp = 0x20b, kHsetp2 = 0x234, kPlop3 = 0x81c;
  return is_operation(instruction, {op::kIsetp, op::kUisetp, kFsetp, op::kDsetp, kHsetp2, kPlop3});
}

constexpr Field kPairedMove{80, 1}, kPairedAddition{73, 1}, kConvertedSize{75, 2};
constexpr unsigned kS2urAnyTarget = 0x9c3, kR2urFromSm90 = 0x2ca, kR2urUpToSm89 = 0x3c2;

/// In these the destination's field is unused, or names something else.
bool has_no_general_result(Instruction instruction) {
  constexpr unsigned kSt = 0x385, kStgWide = 0x97f, kStsm = 0x844, kRed = 0x98e, kRedg = 0x9a6, kCctl = 0x98f;
  constexpr unsigned kDepbar = 0x91a, kFchk = 0x302, kPreexit = 0x82d, kAcqbulk = 0x82e, kElect = 0x82f;
  constexpr unsigned kUniformMinMax = 0x24a, kSuquery = 0x3b3, kSyncsTest = 0x5a7, kSwapIntoPredicate = 0x58d;
  const bool uniform = is_operation_between(instruction, 0x04c, 0x05f) ||
                       is_operation_between(instruction, 0x080, 0x0df) ||
                       (is_operation(instruction, {kUniformMinMax}) && instruction.get(field::kUniformForm) != 0);
  const bool writes_surface = is_operation_between(instruction, 0x19b, 0x1a0);
  // Asynchronous copies, their barriers and fences, and what writes a uniform register.
  const bool asynchronous = is_operation_between(instruction, 0x1ae, 0x1cf) && !is_operation(instruction, {kSuquery});
  return uniform || writes_surface || asynchronous || opcode_of(instruction) == kSyncsTest ||
         opcode_of(instruction) == kSwapIntoPredicate ||
         is_operation(instruction, {kSt,       op::kStg, kStgWide,       op::kStl,         op::kSts,    kStsm,
                                    kRed,      kRedg,    kCctl,          op::kMembar,      op::kErrbar, kDepbar,
                                    kFchk,     kPreexit, kAcqbulk,       kElect,           op::kR2p,    op::kNop,
                                    op::kBssy, op::kBpt, op::kBmovWrite, op::kRpcmovWrite, op::kLdcu});
}

constexpr unsigned kLoad256 = 0x17e;

/// Returns how many channels a texture read gives, or 0 for any other instruction. Two go to each destination.
unsigned texture_channels(Instruction instruction) {
  constexpr Field kChannels{72, 4};
  return is_operation_between(instruction, 0x160, 0x171) ? std::popcount(instruction.get(kChannels)) : 0;
}

/// Returns the most registers that a result may have, if it is of a kind whose many forms are not decoded, and else 0.
unsigned widest_result(unsigned sm, Instruction instruction) {
  constexpr unsigned kHmma884 = 0x236, kImma = 0x237, kHmma = 0x23c, kBmma = 0x23d, kDmma = 0x23f, kQmma = 0x27a;
  if (is_operation(instruction, {kDmma})) return 8;
  if (is_operation(instruction, {kImma, kHmma, kBmma, kQmma})) return 4;
  if (is_operation_between(instruction, 0x197, 0x19a)) return 4;  // SULD
  const bool is_atomic = is_operation_between(instruction, 0x18a, 0x18d) || is_operation(instruction, {0x1a8, 0x1a9});
  return is_atomic || (sm < 80 && is_operation(instruction, {kHmma884})) ? 2 : 0;
}

}  // namespace

bool accesses_memory(Instruction instruction) {
  constexpr unsigned kFirstTexture = 0x160, kLastMemory = 0x1bf, kLoadMatrix = 0x83b, kStoreMatrix = 0x844;
  if (is_operation(instruction, {op::kLdc, op::kLdcu, op::kLdl, op::kStl})) return false;
  return is_operation_between(instruction, kFirstTexture, kLastMemory) ||
         is_operation(instruction, {kLoadMatrix, kStoreMatrix});
}

bool stores_local(Instruction instruction) { return is_operation(instruction, {op::kStl}); }

bool only_prepares(Instruction instruction) {
  if (is_operation(instruction, {op::kLdl, op::kStl})) {
    return instruction.get(field::kSourceA) == kStackPointer.number;
  }
  if (destination_of(instruction) == kStackPointer) return true;
  // The compiler spreads moves over its pipelines as RZ * RZ + value.
  constexpr unsigned kHfma2Mma = 0x235, kHfma2 = 0x231;
  if (is_operation(instruction, {op::kImad, kHfma2Mma, kHfma2})) return instruction.get(field::kSourceA) == RZ.number;
  return is_operation(instruction, {op::kMov, op::kUmov, op::kLdc, op::kUldc, op::kLdcu, op::kS2r, op::kCs2r,
                                    kS2urAnyTarget, kR2urFromSm90, kR2urUpToSm89, op::kNop, op::kBssy, op::kBsync,
                                    op::kBreak, op::kYield, op::kBmovRead, op::kBmovWrite});
}

uint32_t branch_target(unsigned sm, Instruction instruction, uint32_t offset) {
  return static_cast<uint32_t>(target_of({.sm = sm, .split_distance = sm >= 90}, instruction, offset));
}

bool compares(Instruction instruction) {
  const bool tests_bits = is_operation(instruction, {op::kLop3}) && instruction.get(field::kPredicateOut) != PT.number;
  return tests_bits || sets_only_predicates(instruction);
}

std::optional<Reg> destination_of(Instruction instruction) {
  const Reg destination = register_at(instruction, field::kDestination);
  const bool self_move = opcode_of(instruction) == op::kMov && instruction.get(field::kSourceB) == destination.number;
  const Kind kind = kind_of(instruction);
  const bool writes_none = (kind != Kind::kPlain && kind != Kind::kBarrierResult) ||
                           sets_only_predicates(instruction) || has_no_general_result(instruction);
  return destination == RZ || self_move || writes_none ? std::nullopt : std::optional(destination);
}

std::optional<Copy> copy_of(Instruction instruction) {
  const auto reg = [&](Field field) { return register_at(instruction, field); };
  const unsigned opcode = opcode_of(instruction);
  if (opcode == op::kMov)
    return Copy{Copy::Kind::kMove, reg(field::kDestination), reg(field::kSourceB), 0,
                instruction.get(kPairedMove) != 0 ? 2U : 1U};
  if (opcode == op::kImad && reg(field::kSourceA) == RZ)
    return Copy{Copy::Kind::kMove, reg(field::kDestination), reg(field::kSourceC)};
  if (opcode != op::kLdl && opcode != op::kStl) return std::nullopt;
  const bool loads = opcode == op::kLdl;
  return Copy{loads ? Copy::Kind::kLoad : Copy::Kind::kStore, reg(loads ? field::kDestination : field::kSourceB),
              reg(field::kSourceA), static_cast<int32_t>(instruction.get_signed(field::kMemoryOffset)),
              register_count(width_of(instruction))};
}

unsigned destination_count(unsigned sm, Instruction instruction) {
  constexpr unsigned kLd = 0x980, kLdsm = 0x83b, kFirstWideConversion = 0x110, kLastWideConversion = 0x113;
  constexpr Field kMatrices{72, 2};
  if (is_operation(instruction, {kLd, op::kLdg, op::kLdl, op::kLds, op::kLdc}))
    return register_count(width_of(instruction));
  if (is_operation(instruction, {op::kMov, op::kCs2r})) return 1 + instruction.get(kPairedMove);
  if (is_operation(instruction, {kLdsm})) return 1U << instruction.get(kMatrices);
  if (is_operation(instruction, {kLoad256})) return 4;
  if (const unsigned channels = texture_channels(instruction)) return std::min(channels, 2U);
  if (const unsigned widest = widest_result(sm, instruction)) {
    // A result of two registers begins at an even one, and a longer result at a multiple of four.
    const uint64_t first = instruction.get(field::kDestination);
    return first % 4 == 0 ? widest : first % 2 == 0 ? 2 : 1;
  }
  if (sm >= 100 && is_operation(instruction, {op::kIadd})) return 1 + instruction.get(kPairedAddition);
  if (is_operation_between(instruction, kFirstWideConversion, kLastWideConversion))
    return instruction.get(kConvertedSize) == 3 ? 2 : 1;
  return is_operation(instruction, {op::kImadWide, op::kDadd, op::kDmul, op::kDfma}) ? 2 : 1;
}

bool is_in_second_destination(Instruction instruction, Reg reg) {
  const unsigned count = is_operation(instruction, {kLoad256}) ? 4 : std::max(texture_channels(instruction), 2U) - 2;
  return reg.number - instruction.get(field::kSourceC) < count;
}

unsigned kept_bytes(Instruction instruction) {
  constexpr unsigned kPrmtImmediate = 0x816;
  if (opcode_of(instruction) != kPrmtImmediate) return 0;
  const auto is_destination = [&](Field source) {
    return instruction.get(source) == instruction.get(field::kDestination);
  };
  unsigned kept = 0;
  for (unsigned byte = 0; byte < 4; ++byte) {
    const unsigned picked = immediate_of(instruction) >> 4 * byte & 0xf;
    if ((picked == byte && is_destination(field::kSourceA)) || (picked == byte + 4 && is_destination(field::kSourceC)))
      kept |= 1U << byte;
  }
  return kept;
}

}  // namespace warpstop::sass
