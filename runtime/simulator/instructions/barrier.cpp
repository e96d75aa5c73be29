// What warps wait for each other with: barriers of blocks and clusters, the pool of registers, and fences.

#include "runtime/simulator/cluster.h"
#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {
namespace {

// With both in a register, the barrier is in its low bits and the count in its high half.
template <bool kBarrierInRegister, bool kCountInRegister>
Action bar(Decoder& d) {
  enum Mode : uint8_t { kSync, kArrive, kReduce, kModes };
  const uint32_t mode = d.choice(kBarMode, kModes);
  const auto reduction =
      mode == kReduce ? static_cast<Block::Reduction>(d.choice(kBarReduction, 3)) : Block::Reduction::kNone;
  const Predicate vote = mode == kReduce ? d.predicate(kPredicateIn) : Predicate{};
  const Source barrier = kBarrierInRegister ? d.register_at(kRb) : Source{.index = d.bits(kBarId)};
  const Source count = kCountInRegister ? d.register_at(kRb) : Source{.index = d.bits(kBarThreads)};
  // Without .DEFER_BLOCKING, the warp stands still until the barrier has passed through the pipe of loads and stores.
  const bool defers = d.bit(kDeferBlocking);
  d.instruction().awaits_operands = !defers && mode != kArrive;
  return [=](Warp& warp) {
    const unsigned lane = first_lane(warp.executing());
    const uint32_t threads = warp.read(count)[lane] >> (kBarrierInRegister && kCountInRegister ? 16 : 0) & 0xfff;
    warp.block().arrive(
        warp, {warp.read(barrier)[lane] % Block::kBarriers, threads, mode != kArrive, reduction, warp.test(vote)});
  };
}

Action b2r(Decoder& d) {
  d.expect(kB2rMode, 1);  // .RESULT
  return [to = d.destination(), holds = d.predicate_destination(kPredicateOut)](Warp& warp) {
    warp.write(to, warp.read(Source{.index = warp.barrier_result.count}));
    warp.write(holds, warp.barrier_result.holds ? kAllLanes : 0);
  };
}

Action cluster_arrive(Decoder&) {
  return [](Warp& warp) { warp.block().cluster().arrive(warp); };
}

Action cluster_wait(Decoder&) { return Cluster::wait; }

// Growing is only tried, and compiled code tries until it succeeds.
Action usetmaxreg(Decoder& d) {
  enum Mode : uint8_t { kShrink = 1, kGrow };
  const uint32_t mode = d.bits(kLimitMode), count = d.bits(kLimitRegisters);
  if (mode != kShrink && mode != kGrow) d.refuse(kLimitMode);
  if (count % kRegisterGranule != 0 || count == 0 || count > 256) d.refuse(kLimitRegisters);
  d.expect(kLimitFromPool, 1);  // .CTAPOOL
  return [=, granted = d.predicate_destination(kPredicateOut)](Warp& warp) {
    const uint32_t held = round_up(warp.allocated_registers(), kRegisterGranule);
    if (mode == kGrow ? count < held : count > held) {
      throw Error("a warp of {} registers cannot {} to {}", held, mode == kGrow ? "grow" : "shrink", count);
    }
    const bool done = warp.block().reallocate_registers(warp, count);
    if (mode == kGrow) warp.write(granted, done ? kAllLanes : 0);
  };
}

// Ordinary accesses take effect at once and in order, so fences and cache control have little to do. But MEMBAR.SC, at
// the scope of the GPU or beyond, waits for the warp's bulk loads and asynchronous stores.
Action membar(Decoder& d) {
  constexpr uint32_t kGpuScope = 2, kSequential = 0;
  const uint32_t scope = d.bits(kFenceScope), order = d.bits(kFenceOrder);
  if (scope < kGpuScope || order != kSequential) return nop(d);
  return [](Warp& warp) { warp.transfers().land_unordered(); };
}

Action cctl(Decoder& d) {
  if (d.bits(kCacheOperation) < 2) {  // a prefetch into L1 or L2
    d.expect(kWideAddress, 1);
    d.pair_at(kRa);
    d.ignore(kImmediate32);
    return nop(d);
  }
  d.expect(kRa, 0xff);
  d.expect(kCacheOperation, 4);  // .IVALL
  return nop(d);
}

Action fence(Decoder& d) {
  d.ignore(kFenceSpace);  // shared or global
  return nop(d);
}

constexpr Opcode kBarrierOpcodes[] = {
    {0xb1d, "BAR", bar<false, false>, Queue::kShared},
    {0x91d, "BAR", bar<false, true>, Queue::kShared},
    {0x51d, "BAR", bar<true, false>, Queue::kShared},
    {0x31d, "BAR", bar<true, true>, Queue::kShared},
    {0x31c, "B2R", b2r, Queue::kOther},
    uniform(0x9c7, "UCGABAR_ARV", cluster_arrive).on(90),
    uniform(0xdc7, "UCGABAR_WAIT", cluster_wait).on(90),
    uniform(0x9c8, "USETMAXREG", usetmaxreg, Queue::kOther).on(90),
    // Grids run one at a time, so the one before has ended and the next has not begun.
    row(0x82e, "ACQBULK", nop).on(90),
    row(0x82d, "PREEXIT", nop).on(90),
    {0x992, "MEMBAR", membar, Queue::kGlobal},
    {0x9ab, "ERRBAR", nop},
    row(0x5ab, "CGAERRBAR", nop).on(90),
    row(0x3c6, "FENCE", fence, Queue::kOther).on(90),
    {0x98f, "CCTL", cctl, Queue::kGlobal},
};

}  // namespace

std::span<const Opcode> barrier_opcodes() { return kBarrierOpcodes; }

}  // namespace warpstop::simulator
