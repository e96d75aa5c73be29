// Branches, calls and convergence. What they mean for the lanes of a warp is decided by Divergence.

#include "runtime/simulator/block.h"
#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {
namespace {

/// In bytes: from the next instruction, or from zero for an absolute target.
int64_t branch_distance(Decoder& d) {
  const int64_t field = d.signed_bits(kDistance);
  return (d.sm() >= 90 ? field * 256 + d.bits(kDistanceLow) : field) * 4;
}

/// Gives `f` the executing lanes for which the instruction's second predicate holds, if there are any.
template <typename F>
Action if_predicate(Decoder& d, F f) {
  return [f, predicate = d.predicate(kPredicateIn)](Warp& warp) {
    if (const LaneMask lanes = warp.executing() & warp.test(predicate)) f(warp, lanes);
  };
}

Action bra(Decoder& d) {
  enum Mode : uint8_t { kAlways, kIfUnanimous, kIfDiverged, kIfConverged };
  const int64_t distance = branch_distance(d);
  const uint32_t mode = d.bits(kBranchMode);
  const bool if_any = mode == kIfUnanimous && d.bit(kBranchIfAny);
  Source partners{.index = kAllLanes};
  if (mode >= kIfDiverged && d.bit(kHasUniform)) {
    partners = d.uniform_at(kRa);
    partners.flip = d.bit(kInvertsPartners) ? kAllLanes : 0;
  }
  return if_predicate(d, [=](Warp& warp, LaneMask lanes) {
    Divergence& flow = warp.flow();
    if (mode == kAlways) return flow.jump(lanes, flow.pc() + distance);
    // The other modes keep the group together. Lanes that disagree about the predicate count as diverged.
    const bool unanimous = lanes == flow.active();
    const bool converged = unanimous && (warp.read(partners)[0] & flow.live() & ~lanes) == 0;
    const bool taken = mode == kIfUnanimous ? unanimous || if_any : converged == (mode == kIfConverged);
    if (taken) flow.jump(flow.active(), flow.pc() + distance);
  });
}

Action bra_uniform(Decoder& d) {
  d.expect(kBranchMode, 1);
  d.expect(kHasUniform, 1);
  return if_predicate(
      d, [distance = branch_distance(d), condition = d.predicate(kBranchPredicate, true)](Warp& warp, LaneMask lanes) {
        if (warp.test(condition) != 0) warp.flow().jump(lanes, warp.flow().pc() + distance);
      });
}

Action jump_direct(Decoder& d, bool relative) {
  return if_predicate(d, [relative, distance = branch_distance(d)](Warp& warp, LaneMask lanes) {
    warp.flow().jump(lanes, (relative ? warp.flow().pc() : 0) + distance);
  });
}

Action jump_indirect(Decoder& d, bool relative, WideSource from) {
  return if_predicate(d, [=, distance = branch_distance(d)](Warp& warp, LaneMask lanes) {
    const Address base = (relative ? warp.flow().pc() : 0) + distance;
    warp.flow().jump(lanes, map_lanes([base](Address offset) { return base + offset; }, warp.read(from)));
  });
}

Action jmp(Decoder& d) { return jump_direct(d, false); }
Action jmx(Decoder& d) { return jump_indirect(d, false, d.pair_at(kRa)); }
Action brx(Decoder& d) { return jump_indirect(d, true, d.pair_at(kRa)); }
Action brxu(Decoder& d) { return jump_indirect(d, true, d.uniform_pair_at(kRa)); }

// A call is a jump: the caller has put the return address in registers.
template <bool kRelative, bool kIndirect>
Action call(Decoder& d) {
  d.expect(kKeepsCallDepth, 1);  // .NOINC
  return kIndirect ? jump_indirect(d, kRelative, d.pair_at(kRa)) : jump_direct(d, kRelative);
}

Action ret(Decoder& d) {
  d.expect(kKeepsCallDepth, 1);  // .NODEC
  return jump_indirect(d, !d.bit(kAbsoluteReturn), d.pair_at(kRa));
}

Action address_action(Destination to, int64_t distance) {
  return
      [=](Warp& warp) { warp.write(to, per_lane([&](unsigned) -> Address { return warp.flow().pc() + distance; })); };
}

Action lepc(Decoder& d) { return address_action(d.destination(2), -int64_t{kInstructionSize}); }
Action lepc_target(Decoder& d) { return address_action(d.destination(2), d.signed_bits(kLabelDistance)); }

Action exit_lanes(Decoder& d) {
  return if_predicate(d, [](Warp& warp, LaneMask lanes) {
    warp.flow().exit(lanes);
    if (warp.flow().live() == 0) warp.block().warp_exited(warp);
  });
}

Action bpt(Decoder& d) {
  d.expect(kBptMode, 3);  // .TRAP
  d.ignore(kBptCode);
  return
      [](Warp& warp) { throw LaneError(first_lane(warp.executing()), "the kernel trapped").caused_by(Cause::kTrap); };
}

// What .RELIABLE and .RECONVERGENT change is not known. Compiled code runs correctly without them.
template <void (Divergence::*kOperation)(LaneMask, unsigned)>
Action convergence(Decoder& d) {
  if (d.sm() >= 100) d.ignore(kConvergenceHints);
  return if_predicate(d, [index = d.bits(kConvergenceBarrier)](Warp& warp, LaneMask lanes) {
    (warp.flow().*kOperation)(lanes, index);
  });
}

Action bssy(Decoder& d) {
  d.ignore(kConvergenceTarget);  // the target has no effect
  return convergence<&Divergence::enter_barrier>(d);
}

// What BMOV can name, after the barriers.
enum WarpState : uint8_t { kFirstStatePlane = 16, kExitedLanes = 24, kActiveLanes = 26, kDivergenceStack = 28 };

bool is_writable(uint32_t selector) {
  return selector < kFirstStatePlane + Divergence::kStatePlanes || selector == kDivergenceStack;
}

uint32_t& writable_state(Divergence& flow, uint32_t selector) {
  if (selector == kDivergenceStack) return flow.stack();
  return selector < kFirstStatePlane ? flow.barrier(selector) : flow.state_plane(selector - kFirstStatePlane);
}

Action bmov_read(Decoder& d) {
  const uint32_t selector = d.bits(kWarpState);
  if (!is_writable(selector) && selector != kExitedLanes && selector != kActiveLanes) d.refuse(kWarpState);
  return [=, to = d.destination(), clear = selector < kFirstStatePlane && d.bit(kClearsBarrier)](Warp& warp) {
    Divergence& flow = warp.flow();
    const uint32_t value = is_writable(selector)      ? writable_state(flow, selector)
                           : selector == kActiveLanes ? flow.active()
                                                      : ~flow.live();
    warp.write(to, warp.read(Source{.index = value}));
    if (clear) flow.barrier(selector) = 0;
  };
}

Action bmov_write(Decoder& d) {
  const uint32_t selector = d.bits(kWarpState);
  if (!is_writable(selector)) d.refuse(kWarpState);
  return [selector, from = d.only_b()](Warp& warp) {
    writable_state(warp.flow(), selector) = warp.read(from)[first_lane(warp.executing())];
  };
}

Action warpsync(Decoder& d, Source mask, Divergence::WarpSync mode) {
  const int64_t distance = mode == Divergence::WarpSync::kCollective ? branch_distance(d) : 0;
  return if_predicate(d, [=](Warp& warp, LaneMask lanes) {
    warp.flow().warp_sync(lanes, warp.read(mask), mode, warp.flow().pc() + distance);
  });
}

Divergence::WarpSync warp_sync_mode(Decoder& d) {
  return static_cast<Divergence::WarpSync>(d.choice(kWarpSyncMode, 3));
}
Action warpsync_all(Decoder& d) { return warpsync(d, {.index = kAllLanes}, warp_sync_mode(d)); }
Action warpsync_some(Decoder& d) { return warpsync(d, d.a(), warp_sync_mode(d)); }

Action warpsync_before_sm90(Decoder& d) {
  return warpsync(d, d.only_b(),
                  d.bit(kExclusiveSync) ? Divergence::WarpSync::kExclusive : Divergence::WarpSync::kPlain);
}

Action endcollective(Decoder& d) {
  return if_predicate(d, [](Warp& warp, LaneMask) { warp.flow().end_collective(); });
}

Action yield(Decoder& d) {
  return if_predicate(d, [](Warp& warp, LaneMask) { warp.flow().yield(); });
}

Action nanosleep(Decoder& d) {
  d.only_b();                                     // the time, which is only an upper bound
  if (d.sm() >= 90) d.ignore(kSleepsOnMbarrier);  // .SYNCS: an mbarrier can end it early
  const Action turn_to_others = yield(d);
  return d.bit(kWholeWarpSleeps) ? nop(d) : turn_to_others;  // with .WARP, the others sleep too
}

constexpr Opcode kFlowOpcodes[] = {
    {0x947, "BRA", bra},
    row(0x547, "BRA.U", bra_uniform).on(80),
    {0x949, "BRX", brx},
    {0x958, "BRXU", brxu},
    {0x94a, "JMP", jmp},
    {0x94c, "JMX", jmx},
    {0x944, "CALL.REL", call<true, false>},
    {0x344, "CALL.REL", call<true, true>},
    {0x943, "CALL.ABS", call<false, false>},
    {0x343, "CALL.ABS", call<false, true>},
    {0x950, "RET", ret},
    {0x34e, "LEPC", lepc},
    row(0x94e, "LEPC", lepc_target).on(90),
    {0x94d, "EXIT", exit_lanes},
    {0x95c, "BPT", bpt},
    {0x945, "BSSY", bssy},
    {0x942, "BREAK", convergence<&Divergence::leave_barrier>},
    {0x941, "BSYNC", convergence<&Divergence::wait_at_barrier>},
    {0x355, "BMOV", bmov_read, Queue::kOther},
    {0x356, "BMOV", bmov_write, Queue::kOther},
    {0x956, "BMOV", bmov_write, Queue::kOther},
    row(0x148, "WARPSYNC", warpsync_before_sm90).on(75, 89),
    row(0x948, "WARPSYNC", warpsync_all).on(90),
    row(0x348, "WARPSYNC", warpsync_some).on(90),
    row(0x91b, "ENDCOLLECTIVE", endcollective).on(90),
    {0x946, "YIELD", yield},
    {0x15d, "NANOSLEEP", nanosleep},
    {0x918, "NOP", nop},
};

}  // namespace

std::span<const Opcode> flow_opcodes() { return kFlowOpcodes; }

}  // namespace warpstop::simulator
