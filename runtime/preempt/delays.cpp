#include "runtime/preempt/delays.h"

#include <array>
#include <set>

#include "instrumentation/rewrite/checks/terms.h"
#include "instrumentation/sass/decode.h"

namespace warpstop::preempt {
namespace {

using rewrite::Condition;

constexpr uint32_t kMostWarps = sass::Limits::kThreadsPerBlock / kWarpSize;
// This many trips take about 0.1 ms on a GPU, which is longer than most kernels take from one barrier to the next.
constexpr uint32_t kDelayTrips = 4096;
constexpr size_t kMostDelaySites = 64;

/// A number of trips for each warp of even blocks, and then of odd ones.
using DelayTable = std::array<uint32_t, 2 * kMostWarps>;

struct DelayPattern {
  const char* words;
  bool (*delays)(uint32_t warp, uint32_t last_warp, bool odd_block);
};
constexpr DelayPattern kDelayPatterns[] = {
    {"the first warp of each block", [](uint32_t warp, uint32_t, bool) { return warp == 0; }},
    {"all warps but the first", [](uint32_t warp, uint32_t, bool) { return warp != 0; }},
    {"the last warp of each block", [](uint32_t warp, uint32_t last, bool) { return warp == last; }},
    {"all warps but the last", [](uint32_t warp, uint32_t last, bool) { return warp != last; }},
    {"the even warps", [](uint32_t warp, uint32_t, bool) { return warp % 2 == 0; }},
    {"the odd warps", [](uint32_t warp, uint32_t, bool) { return warp % 2 == 1; }},
    {"the even blocks", [](uint32_t, uint32_t, bool odd) { return !odd; }},
    {"the odd blocks", [](uint32_t, uint32_t, bool odd) { return odd; }},
};

DelayTable table_of(const DelayPattern& pattern, const LaunchShape& shape) {
  DelayTable table{};
  for (uint32_t i = 0; i < table.size(); ++i) {
    const uint32_t warp = i % kMostWarps, last = shape.warps_per_block() - 1;
    if (warp <= last && pattern.delays(warp, last, i >= kMostWarps)) table[i] = kDelayTrips;
  }
  return table;
}

/// Returns a condition that never holds, and that takes as long as the warp's entry of a DelayTable says.
Condition delay_by(device::Address table, Dim3 block) {
  using namespace rewrite::terms;
  using Special = Condition::Special;
  const Condition row = apply(Operation::kAdd, apply(Operation::kMultiply, special(Special::kThreadZ), block.y),
                              special(Special::kThreadY));
  const Condition thread =
      apply(Operation::kAdd, apply(Operation::kMultiply, row, block.x), special(Special::kThreadX));
  const Condition odd = apply(Operation::kAnd, special(Special::kBlockX), 1);
  const Condition index =
      apply(Operation::kAdd, apply(Operation::kShiftRight, thread, 5), apply(Operation::kMultiply, odd, kMostWarps));
  const Condition offset = Condition::of(Operation::kConvert, Type::kU64, apply(Operation::kMultiply, index, 4));
  const Condition address = apply(Operation::kAdd, Condition::constant(Type::kU64, table), offset);
  return Condition::of(Operation::kDelay, Type::kU32,
                       Condition::load(Type::kU32, Condition::Space::kGlobal, 4, address));
}

std::set<cubin::CodeAddress> delay_sites(const Execution& execution, std::span<const cubin::CodeAddress> suspects) {
  const rewrite::KernelCode code = execution.code();
  std::set<cubin::CodeAddress> sites(suspects.begin(), suspects.end());
  bool follows_barrier = true;  // the kernel's start counts as a barrier
  for (rewrite::KernelOffset offset = 0; offset < code.size() && sites.size() < kMostDelaySites;
       offset += sass::kInstructionSize) {
    if (follows_barrier && execution.can_trap_at(code.address_at(offset))) {
      sites.insert(code.address_at(offset));
      follows_barrier = false;
    }
    follows_barrier |= sass::kind_of(code.at(offset)) == sass::Kind::kBlockBarrier;
  }
  return sites;
}

}  // namespace

std::optional<DelayedDifference> differs_when_delayed(const device::Launch& launch, const Options& options,
                                                      std::span<const cubin::CodeAddress> suspects,
                                                      device::Checkpoint& before, device::Checkpoint& expected,
                                                      const Poll& poll) {
  const device::Buffer table(launch.device, sizeof(DelayTable));
  Plan plan;
  for (const cubin::CodeAddress site : delay_sites(Execution(launch, options), suspects)) {
    plan.traps.push_back({site, delay_by(table.start(), launch.shape.block)});
  }
  const auto ends_with = [&](const DelayTable& trips) {
    before.restore();
    launch.device->write(table.start(), bytes_of(trips));
    return Execution(launch, options).run(plan, poll).finished;
  };
  // The same shadow runs whichever warps are delayed. If the shadow itself is wrong, this run with no delays shows it.
  if (!ends_with({}) || expected.compare()) return std::nullopt;
  std::set<DelayTable> tried{{}};
  for (const DelayPattern& pattern : kDelayPatterns) {
    const DelayTable trips = table_of(pattern, launch.shape);
    if (!tried.insert(trips).second) continue;
    if (!ends_with(trips)) break;
    if (const auto mismatch = expected.compare()) return DelayedDifference{pattern.words, *mismatch};
  }
  return std::nullopt;
}

}  // namespace warpstop::preempt
