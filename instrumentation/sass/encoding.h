#pragma once

// Opcodes and bit positions. Nothing outside this folder includes this file.

#include <algorithm>
#include <initializer_list>

#include "instrumentation/sass/decode.h"

namespace warpstop::sass {

namespace field {
constexpr Field kOpcode{0, 12};
constexpr Field kOperation{0, 9};  // the opcode without its operand form
constexpr Field kForm{9, 3};
constexpr Field kGuard{12, 4};
constexpr Field kDestination{16, 8};
constexpr Field kSourceA{24, 8};
constexpr Field kSourceB{32, 8};
constexpr Field kImmediate{32, 32};
constexpr Field kSourceC{64, 8};
constexpr Field kMemoryOffset{40, 24};
constexpr Field kMemoryWidth{73, 3};
constexpr Field kMemoryOrder{77, 4};
constexpr Field kConstantOffset{38, 16};
constexpr Field kUniformConstantOffset{37, 17};  // of LDCU
constexpr Field kConstantBank{54, 5};
constexpr Field kLookupTable{72, 8};
constexpr Field kSpecial{72, 8};
constexpr Field kCompare{76, 3};
constexpr Field kPredicateOut{81, 3};
constexpr Field kSecondPredicateOut{84, 3};
constexpr Field kPredicateIn{87, 4};
constexpr Field kAtomicOperation{87, 4};
constexpr Field kUniformForm{91, 1};

constexpr Field kBranchMode{32, 2};  // 1 .U, 2 .DIV, 3 .CONV
constexpr Field kBranchUniformPredicate{24, 4};
constexpr Field kDistance{34, 48};
constexpr Field kDistanceLow{16, 8};  // from sm_90 on
constexpr Field kBssyDistance{34, 30};
constexpr Field kLepcDistance{24, 58};
constexpr Field kReturnIsAbsolute{85, 1};
constexpr Field kCollective{86, 1};
constexpr Field kConvergenceBarrier{16, 4};
constexpr Field kBarrierState{24, 6};
constexpr Field kRpcHalf{31, 1};

constexpr Field kBlockBarrierId{54, 4};
constexpr Field kBlockBarrierCount{42, 12};
constexpr Field kBlockBarrierMode{77, 2};  // 0 SYNC, 1 ARV, 2 RED
constexpr Field kBarrierReadMode{78, 2};   // 1 .RESULT

constexpr Field kStall{105, 4};
constexpr Field kKeepWarp{109, 1};  // clear lets the scheduler take another warp; stalls over 11 need it clear
constexpr Field kWriteScoreboard{110, 3};
constexpr Field kReadScoreboard{113, 3};
constexpr Field kWaitMask{116, 6};
constexpr Field kReuse{122, 4};
}  // namespace field

constexpr unsigned kNoScoreboard = 7;

// For arithmetic these are the register forms. Adding kImmediateForm makes the second source an immediate.
namespace op {
constexpr unsigned kImmediateForm = 0x600;
constexpr unsigned kMov = 0x202, kMovFromUniform = 0xc02, kMovFromConstant = 0xa02;
constexpr unsigned kP2r = 0x803, kR2p = 0x804, kCs2r = 0x805, kVote = 0x806, kSel = 0x207, kIsetp = 0x20c;
constexpr unsigned kIadd3 = 0x210, kLea = 0x211, kLop3 = 0x212, kShf = 0x219, kImad = 0x224, kImadWide = 0x225;
constexpr unsigned kImadImmediateAddend = 0x424, kImadConstantAddend = 0x624;
constexpr unsigned kHfma2ImmediateAddend = 0x431, kHfma2MmaImmediateAddend = 0x435;
constexpr unsigned kHadd2 = 0x230, kDmma = 0x23f;
constexpr unsigned kIadd = 0x235;  // on sm_120; before that the same bits are HFMA2.MMA
constexpr unsigned kDmul = 0x228, kDadd = 0x229, kDsetp = 0x22a, kDfma = 0x22b, kViadd = 0x236, kErrbar = 0x9ab;
constexpr unsigned kMufu = 0x308, kPopc = 0x309, kNop = 0x918, kS2r = 0x919, kShflImmediate = 0xf89;
constexpr unsigned kMatch = 0x3a1;
constexpr unsigned kUmov = 0x882, kUp2ur = 0x883, kUr2up = 0x884, kUisetp = 0x28c, kUiadd3Immediate = 0x890;
constexpr unsigned kUldc = 0xab9, kUldcIndexed = 0xabb, kLdcu = 0x7ac, kLdc = 0xb82;
constexpr unsigned kLdg = 0x381, kStg = 0x386, kStl = 0x387, kSts = 0x388, kLdl = 0x983, kLds = 0x984;
constexpr unsigned kAtomg = 0x3a8, kAtomgCas = 0x3a9, kMembar = 0x992, kLdgsts = 0xfae, kLdgdepbar = 0x9af;
constexpr unsigned kBar = 0xb1d, kBarRegisters = 0x31d, kBarRegisterId = 0x51d, kBarRegisterCount = 0x91d;
constexpr unsigned kB2r = 0x31c, kEndCollective = 0x91b;
constexpr unsigned kBsync = 0x941, kBreak = 0x942, kBssy = 0x945, kYield = 0x946, kExit = 0x94d, kBpt = 0x95c;
constexpr unsigned kBra = 0x947, kBraUniform = 0x547, kBrx = 0x949, kBrxu = 0x958, kRet = 0x950;
constexpr unsigned kCallRel = 0x944, kCallRelRegister = 0x344, kCallAbs = 0x943, kCallAbsRegister = 0x343;
constexpr unsigned kWarpsync = 0x948, kWarpsyncRegister = 0x348, kWarpsyncConstant = 0xb48, kWarpsyncUniform = 0xd48;
constexpr unsigned kLepc = 0x34e, kLepcTarget = 0x94e, kBmovRead = 0x355, kBmovWrite = 0x356;
constexpr unsigned kRpcmovWrite = 0x352, kRpcmovRead = 0x353;
constexpr unsigned kNanosleep = 0x95d, kNanosleepRegister = 0x35d, kNanosleepConstant = 0xb5d,
                   kNanosleepUniform = 0xd5d;

constexpr unsigned operation(unsigned opcode) { return opcode & 0x1ff; }
}  // namespace op

inline Reg register_at(Instruction instruction, Field at) { return {static_cast<uint8_t>(instruction.get(at))}; }
/// None for the zero register.
inline std::optional<UniformReg> uniform_operand(const Architecture& architecture, Instruction instruction, Field at) {
  const auto number = static_cast<uint8_t>(instruction.get(at) & architecture.zero_uniform_register);
  return number == architecture.zero_uniform_register ? std::nullopt : std::optional(UniformReg{number});
}
inline Pred decode_predicate(uint64_t encoded) { return {static_cast<uint8_t>(encoded & 7), encoded >= 8}; }
inline Width width_of(Instruction access) { return static_cast<Width>(access.get(field::kMemoryWidth)); }

/// Whether an instruction has one of these opcodes, in any form of its operands.
inline bool is_operation(Instruction instruction, std::initializer_list<unsigned> opcodes) {
  return std::ranges::count(opcodes, operation_of(instruction), op::operation) != 0;
}

inline bool is_operation_between(Instruction instruction, unsigned first, unsigned last) {
  return first <= operation_of(instruction) && operation_of(instruction) <= last;
}

/// Sets an instruction's stall, the scoreboards that it waits for, and the one that tracks its result.
inline Instruction& set_timing(Instruction& instruction, unsigned stall, uint64_t waits,
                               unsigned tracked = kNoScoreboard) {
  instruction.set(field::kStall, stall).set(field::kKeepWarp, stall <= 11 ? 1 : 0).set(field::kWaitMask, waits);
  return instruction.set(field::kWriteScoreboard, tracked).set(field::kReadScoreboard, kNoScoreboard);
}

}  // namespace warpstop::sass
