#include "instrumentation/rewrite/register_plan.h"

#include <algorithm>

#include "instrumentation/rewrite/condition_code.h"
#include "instrumentation/rewrite/screens.h"
#include "instrumentation/sass/decode.h"
#include "support/error.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

// Clear of R1, and low enough for every kernel.
constexpr Reg kFirstBorrowed{4};
// A site that opens a borrowed workspace goes unnoticed among this many instructions, of which some never run.
constexpr size_t kCostOfBorrowing = 1000;

/// A multiprocessor deals warps to four partitions of 16,384 registers, in steps of eight a thread.
uint32_t blocks_with(uint32_t registers, const LaunchShape& shape) {
  constexpr uint32_t kMostWarps = 64;
  if (registers > 255) return 0;
  const uint32_t in_partition = 16384 / (round_up(registers, 8) * kWarpSize);
  return std::min(4 * in_partition, kMostWarps) / shape.warps_per_block();
}

unsigned workspace_size(std::span<const Trap> traps) {
  unsigned temporaries = RegisterPlan::kFixedRegisters;
  for (const Trap& trap : traps) {
    if (trap.condition) temporaries = std::max(temporaries, temporaries_for(*trap.condition));
  }
  return round_up(RegisterPlan::kFixedRegisters + temporaries, 2);
}

RegisterPlan adding(const Target& target, unsigned size) {
  const uint32_t first = round_up(target.slot.registers, 4);
  return {.first = Reg{static_cast<uint8_t>(first)},
          .size = size,
          .scratch = Reg{static_cast<uint8_t>(first)},
          .predicate = target.analysis.spare_thread_predicate,
          .uniform = target.analysis.second_spare_uniform,
          .count = std::max(target.program.kernel.registers, RegisterPlan::declared(first + size))};
}

/// It adds a scratch register where that costs nothing.
RegisterPlan borrowing(const Target& target, unsigned size, bool frugal) {
  RegisterPlan plan{.first = kFirstBorrowed, .size = size, .borrowed = true};
  plan.count = std::max(target.program.kernel.registers, RegisterPlan::declared(kFirstBorrowed.number + size));
  if (frugal) return plan;
  plan.predicate = target.analysis.spare_thread_predicate;
  plan.uniform = target.analysis.second_spare_uniform;
  if (target.analysis.register_limits.empty() &&
      blocks_with(plan.count + 1, target.shape) == blocks_with(plan.count, target.shape)) {
    plan.scratch = Reg{static_cast<uint8_t>(plan.count++ - RegisterPlan::declared(0))};
  }
  return plan;
}

/// Whether a running kernel would open its workspace so seldom that borrowing costs it next to nothing.
bool seldom_opens(const Target& target, std::span<const Trap> traps, const RegisterPlan& plan) {
  if (!target.analysis.spare_uniform || target.keeps_records()) return false;
  const size_t sites = std::ranges::count_if(target.program.code, [&](Instruction instruction) {
    const Kind kind = kind_of(instruction);
    return kind == Kind::kReturn || kind == Kind::kIndirectBranch ||
           (kind == Kind::kBlockBarrier && !plan.has_quick_barriers());
  });
  const size_t tests = std::ranges::count_if(traps, [&](const Trap& trap) {
    return (trap.condition || trap.filtered) && screens_of(trap, target, plan).empty();
  });
  return (sites + tests) * kCostOfBorrowing <= target.program.code.size();
}

}  // namespace

RegisterPlan plan_registers(const Target& target, std::span<const Trap> traps, const Variant& variant) {
  const Analysis& analysis = target.analysis;
  const unsigned size = workspace_size(traps);
  const RegisterPlan added = adding(target, size), borrowed = borrowing(target, size, variant.frugal);
  const uint32_t blocks_if_added = blocks_with(added.count, target.shape);
  const uint32_t blocks_if_borrowed = blocks_with(borrowed.count, target.shape);

  // Warps that trade registers count on the size of the block's pool.
  const std::set<uint32_t>& limits = analysis.register_limits;
  if (blocks_if_added > 0 && limits.empty() && !variant.keep_occupancy) {
    const bool pays =
        blocks_if_borrowed > blocks_if_added && !analysis.unbounded_stack && seldom_opens(target, traps, borrowed);
    if (!analysis.sets_stack_pointer || !(pays || variant.frugal)) return added;
  }
  if (!analysis.sets_stack_pointer) throw Refusal("it has neither spare registers nor a stack");
  if (blocks_if_borrowed == 0 ||
      (!limits.empty() && RegisterPlan::declared(kFirstBorrowed.number + size) > *limits.begin())) {
    throw Refusal("its conditions need too many registers");
  }
  return borrowed;
}

}  // namespace warpstop::rewrite
