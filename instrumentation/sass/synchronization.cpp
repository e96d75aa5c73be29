#include "instrumentation/sass/synchronization.h"

#include "instrumentation/sass/cooperation.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {
namespace {

constexpr unsigned kMbarrierExchange = 0x5b2;

/// The operations in the compiler's list.
enum class Listed : uint8_t { kInitialize = 0, kArrive = 1, kArriveAndDrop = 3 };

bool is_listed_as(std::optional<uint32_t> entry, Listed operation) {
  return entry && (*entry & 0xf) == static_cast<uint32_t>(operation);
}

Word uniform_word(const Architecture& architecture, Instruction instruction, Field at) {
  const std::optional<UniformReg> uniform = uniform_operand(architecture, instruction, at);
  return uniform ? Word(*uniform) : Word(Source(0U));
}

/// SYNCS
std::optional<MbarrierOperation> cached_mbarrier_operation(const Architecture& architecture, Instruction instruction) {
  using enum MbarrierOperation::Kind;
  constexpr unsigned kArrival = 0x9a7, kTest = 0x5a7;
  constexpr Field kAnswer{73, 2}, kChange{84, 3};
  constexpr unsigned kNoAnswer = 2, kOnceWithBytes = 0, kOnce = 1, kByOperand = 5;
  MbarrierOperation operation{.address = {.space = Access::Space::kShared, .size = 8}};
  operation.address.offset = static_cast<int32_t>(instruction.get_signed(field::kMemoryOffset));
  if (opcode_of(instruction) == kMbarrierExchange) {
    operation.address.uniform = uniform_operand(architecture, instruction, field::kSourceA);
    return MbarrierOperation{kInitialize, operation.address, uniform_word(architecture, instruction, field::kSourceB),
                             true};
  }
  if (opcode_of(instruction) != kArrival && opcode_of(instruction) != kTest) return std::nullopt;
  operation.address.base = register_at(instruction, field::kSourceA);
  if (instruction.get(field::kUniformForm) != 0)
    operation.address.uniform = uniform_operand(architecture, instruction, field::kSourceC);
  if (opcode_of(instruction) == kTest) return operation;

  operation.may_be_remote = instruction.get(kAnswer) == kNoAnswer;
  const uint64_t change = instruction.get(kChange);
  if (change != kOnceWithBytes && change != kOnce && change != kByOperand) return operation;
  operation.kind = kArrive;
  operation.operand = change == kByOperand ? Source(register_at(instruction, field::kSourceB)) : Source(1U);
  return operation;
}

}  // namespace

std::optional<WarpOperation> warp_operation_of(Instruction instruction) {
  constexpr Field kShuffleMode{58, 2};
  constexpr unsigned kUniformVote = 0x886, kRedux = 0x3c4, kCoupledRedux = 0x2cc;
  if (is_operation(instruction, {op::kShflImmediate})) return static_cast<WarpOperation>(instruction.get(kShuffleMode));
  switch (opcode_of(instruction)) {
    case op::kVote:
    case kUniformVote: return WarpOperation::kVote;
    case op::kMatch: return WarpOperation::kMatch;
    case kRedux:
    case kCoupledRedux: return WarpOperation::kReduce;
    default: return std::nullopt;
  }
}

std::optional<Shuffle> shuffle_of(Instruction instruction) {
  constexpr Field kHasImmediateBounds{10, 1}, kHasImmediateLane{11, 1}, kLane{53, 5}, kBounds{40, 13};
  const std::optional<WarpOperation> mode = warp_operation_of(instruction);
  if (!mode || *mode > WarpOperation::kShuffleButterfly) return std::nullopt;
  const auto operand = [&](Field is_immediate, Field immediate, Field reg) {
    return instruction.get(is_immediate) != 0 ? Source(static_cast<uint32_t>(instruction.get(immediate)))
                                              : Source(register_at(instruction, reg));
  };
  return Shuffle{*mode, register_at(instruction, field::kDestination),
                 operand(kHasImmediateLane, kLane, field::kSourceB),
                 operand(kHasImmediateBounds, kBounds, field::kSourceC)};
}

std::optional<Word> warp_sync_mask(const Architecture& architecture, Instruction instruction) {
  switch (opcode_of(instruction)) {
    case op::kWarpsync: return Source(architecture.has_collectives ? UINT32_MAX : immediate_of(instruction));
    case op::kWarpsyncRegister:
      return Source(register_at(instruction, architecture.has_collectives ? field::kSourceA : field::kSourceB));
    case op::kWarpsyncUniform: return uniform_word(architecture, instruction, field::kSourceB);
    case op::kWarpsyncConstant:
      return Constant{static_cast<uint32_t>(instruction.get(field::kConstantBank)),
                      static_cast<uint32_t>(instruction.get(field::kConstantOffset))};
    default: return std::nullopt;
  }
}

std::optional<UniformReg> convergence_test_mask(const Architecture& architecture, Instruction instruction) {
  constexpr Field kInvertsMask{30, 1};
  constexpr unsigned kIfDiverged = 2;
  if (opcode_of(instruction) != op::kBra || instruction.get(field::kBranchMode) < kIfDiverged ||
      instruction.get(field::kUniformForm) == 0 || instruction.get(kInvertsMask) != 0) {
    return std::nullopt;
  }
  return uniform_operand(architecture, instruction, field::kSourceA);
}

std::optional<MbarrierOperation> mbarrier_operation(const Architecture& architecture, Instruction instruction,
                                                    std::optional<uint32_t> listed_as) {
  using enum MbarrierOperation::Kind;
  if (cooperation_of(instruction) == Cooperation::kMbarrier)
    return cached_mbarrier_operation(architecture, instruction);
  if (!listed_as) return std::nullopt;
  constexpr unsigned kAtomsUniform = 0xf8c;
  const bool arrives = is_listed_as(listed_as, Listed::kArrive) || is_listed_as(listed_as, Listed::kArriveAndDrop);
  if (arrives && opcode_of(instruction) == kAtomsUniform) {
    // ATOMS.ARRIVE has the address of a load.
    const Instruction load = Instruction(instruction).set(field::kOpcode, op::kLds);
    std::vector<Access> accesses = accesses_of(architecture, Instruction(load).set(field::kMemoryWidth, 5));
    if (accesses.size() != 1) return std::nullopt;
    accesses[0].uniform = uniform_operand(architecture, instruction, field::kSourceC);
    return MbarrierOperation{kArrive, accesses[0], Source(1U)};
  }
  const std::vector<Access> accesses = accesses_of(architecture, instruction);
  if (accesses.size() != 1 || accesses[0].space != Access::Space::kShared) return std::nullopt;
  if (!is_listed_as(listed_as, Listed::kInitialize)) return MbarrierOperation{kOther, accesses[0]};
  if (accesses[0].kind != Access::Kind::kStore) return std::nullopt;
  return MbarrierOperation{kInitialize, accesses[0], Source(accesses[0].data)};
}

bool may_initialize_mbarrier(Instruction instruction, std::optional<uint32_t> listed_as) {
  return is_operation(instruction, {kMbarrierExchange}) ||
         (is_listed_as(listed_as, Listed::kInitialize) && !is_nop(instruction));
}

MbarrierCount initial_arrivals(const Architecture& architecture) {
  return architecture.sm >= 90 ? MbarrierCount{1 << 20, 1, INT32_MAX} : MbarrierCount{1 << 30, 0, UINT32_MAX};
}

MbarrierCount missing_arrivals(const Architecture& architecture) {
  return architecture.sm >= 90 ? MbarrierCount{0, 11, kMostMbarrierArrivals} : MbarrierCount{0, 0, INT32_MAX};
}

}  // namespace warpstop::sass
