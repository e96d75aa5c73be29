#include "instrumentation/sass/quick.h"

#include <algorithm>
#include <array>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/effects.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {
namespace {

/// Whether it may wait for device memory, or for as long.
bool takes_long(Instruction instruction) {
  const bool loads = is_operation(instruction, {0x180, 0x181, 0x18a, 0x18b, 0x1a7, 0x1a8, 0x1a9});  // or atomics, SYNCS
  return loads || is_texture_load(instruction) || is_async_copy(instruction) || is_call(instruction) ||
         kind_of(instruction) == Kind::kYield;
}

/// Moves, selections, and the arithmetic of 32-bit integers and floats.
bool is_quick_arithmetic(Instruction instruction) {
  if (is_operation(instruction, {op::kP2r, op::kCs2r, op::kVote})) return false;
  return operation_of(instruction) <= op::operation(op::kImadWide) || is_operation(instruction, {op::kViadd});
}

bool may_write(Instruction instruction, Reg reg) {
  constexpr unsigned kWideLoad = 0x17e, kFirstLoad = 0x180, kLastLoad = 0x184, kFirstScalar = 0x100,
                     kLastScalar = 0x13f;
  const uint64_t operation = instruction.get(field::kOperation);
  if (is_texture_load(instruction) || operation == kWideLoad) return true;  // these have a second destination
  const std::optional<Reg> first = destination_of(instruction);
  unsigned length = 8;
  if (operation >= kFirstLoad && operation <= kLastLoad) {
    length = register_count(width_of(instruction));
  } else if (operation >= kFirstScalar && operation <= kLastScalar) {
    length = 2;
  }
  return first && reg.number - unsigned{first->number} < length;
}

}  // namespace

std::optional<Pred> unused_predicate(std::span<const Instruction> code) {
  for (const Instruction instruction : code) {
    if (is_operation(instruction, {op::kP2r, op::kR2p})) return std::nullopt;
    if (instruction.get(field::kGuard) % 8 == P6.number) return std::nullopt;
    for (const Field written : {field::kPredicateOut, field::kSecondPredicateOut}) {
      if (instruction.get(written) == P6.number) return std::nullopt;
    }
  }
  return P6;
}

unsigned quietest_scoreboard(std::span<const Instruction> code) {
  std::array<uint64_t, 8> uses{};
  for (const Instruction instruction : code) {
    uses.at(instruction.get(field::kWriteScoreboard)) += takes_long(instruction) ? code.size() : 1;
  }
  return std::min_element(uses.begin(), uses.begin() + 6) - uses.begin();
}

uint32_t rough_duration(std::span<const Instruction> code) {
  // Slow operations overlap, so only one counts.
  constexpr uint32_t kLong = 100;
  return code.size() + (std::ranges::any_of(code, takes_long) ? kLong : 0);
}

Writers writers_of(const Architecture& architecture, std::span<const Instruction> code, Reg reg) {
  Writers writers;
  for (const Instruction instruction : code) {
    if (!may_write(instruction, reg)) continue;
    if (has_write_scoreboard(instruction)) {
      writers.scoreboards |= 1U << instruction.get(field::kWriteScoreboard);
    } else if (const std::optional<Queue> queue = untracked_queue(architecture, instruction)) {
      writers.untracked_queues.set(static_cast<size_t>(*queue));
    } else if (!is_quick_arithmetic(instruction)) {
      writers.slow_arithmetic = true;
    }
  }
  return writers;
}

bool may_write_shared(Instruction instruction) {
  constexpr unsigned kStoreMatrix = 0x044, kFirstMemory = 0x180;
  // LD, LDG, LDC, LDL, LDS, STG, STL, SHFL, REDG, ATOMG and its CAS, LDCU
  constexpr std::array<unsigned, 12> kHarmless{0x180, 0x181, 0x182, 0x183, 0x184, 0x186,
                                               0x187, 0x189, 0x1a6, 0x1a8, 0x1a9, 0x1ac};
  const uint64_t operation = instruction.get(field::kOperation);
  return operation == kStoreMatrix || (operation >= kFirstMemory && std::ranges::count(kHarmless, operation) == 0);
}

void counting_barrier(Assembler& code, unsigned id, Reg count, unsigned scoreboard, Instruction replaced) {
  constexpr uint64_t kCounts = 0x4000, kResult = 0x000e4000;
  constexpr Reg kNone{0};
  Instruction barrier = code.barrier_with(kCounts, id).set(field::kPredicateIn, PT.encoded());
  Instruction fetch = Assembler::with_operands(op::kB2r, kResult, count, kNone, kNone);
  code.copy(set_timing(barrier, 6, replaced.get(field::kWaitMask)).set(field::kGuard, PT.encoded()));
  code.copy(set_timing(fetch, 2, 0, scoreboard).set(field::kGuard, PT.encoded()));
  code.await(1U << scoreboard);
}

}  // namespace warpstop::sass
