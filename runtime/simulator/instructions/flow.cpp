// Branches, calls, barriers and waits. What they mean for the lanes of a warp is decided by Divergence.

#include "runtime/simulator/block.h"
#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {
namespace {

/// In bytes: from the next instruction, or from zero for an absolute target.
int64_t branch_distance(Decoder& d) { return (d.signed_bits(34, 48) * 256 + d.bits(16, 8)) * 4; }

/// Gives `f` the executing lanes for which the instruction's second predicate holds, if there are any.
template <typename F>
Action if_predicate(Decoder& d, F f) {
  return [f, predicate = d.predicate(87)](Warp& warp) {
    if (const LaneMask lanes = warp.executing() & warp.test(predicate)) f(warp, lanes);
  };
}

Action bra(Decoder& d) {
  enum Mode : uint8_t { kAlways, kIfUnanimous, kIfDiverged, kIfConverged };
  const int64_t distance = branch_distance(d);
  const uint32_t mode = d.bits(32, 2);
  Source partners{.index = kAllLanes};
  if (mode >= kIfDiverged && d.bit(91)) {
    partners = d.uniform_at(24);
    partners.flip = d.bit(30) ? kAllLanes : 0;
  }
  return if_predicate(d, [=](Warp& warp, LaneMask lanes) {
    Divergence& flow = warp.flow();
    if (mode == kAlways) return flow.jump(lanes, flow.pc() + distance);
    // The other modes keep the group together. Lanes that disagree about the predicate count as diverged.
    const bool unanimous = lanes == flow.active();
    const bool converged = unanimous && (warp.read(partners)[0] & flow.live() & ~lanes) == 0;
    const bool taken = mode == kIfUnanimous ? unanimous : converged == (mode == kIfConverged);
    if (taken) flow.jump(flow.active(), flow.pc() + distance);
  });
}

Action bra_uniform(Decoder& d) {
  d.expect(32, 2, 1);
  d.expect(91, 1, 1);
  return if_predicate(d,
                      [distance = branch_distance(d), condition = d.predicate(24, true)](Warp& warp, LaneMask lanes) {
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
Action jmx(Decoder& d) { return jump_indirect(d, false, d.pair_at(24)); }
Action brx(Decoder& d) { return jump_indirect(d, true, d.pair_at(24)); }
Action brxu(Decoder& d) { return jump_indirect(d, true, Decoder::widen(d.uniform_at(24, 2), Signs::kNone)); }

// A call is a jump: the caller has put the return address in registers.
template <bool kRelative, bool kIndirect>
Action call(Decoder& d) {
  d.expect(86, 1, 1);  // .NOINC
  return kIndirect ? jump_indirect(d, kRelative, d.pair_at(24)) : jump_direct(d, kRelative);
}

Action ret(Decoder& d) {
  d.expect(86, 1, 1);  // .NODEC
  return jump_indirect(d, !d.bit(85), d.pair_at(24));
}

Action address_action(Destination to, int64_t distance) {
  return
      [=](Warp& warp) { warp.write(to, per_lane([&](unsigned) -> Address { return warp.flow().pc() + distance; })); };
}

Action lepc(Decoder& d) { return address_action(d.destination(2), -int64_t{kInstructionSize}); }
Action lepc_target(Decoder& d) { return address_action(d.destination(2), d.signed_bits(24, 58)); }

Action exit_lanes(Decoder& d) {
  return if_predicate(d, [](Warp& warp, LaneMask lanes) {
    warp.flow().exit(lanes);
    if (warp.flow().live() == 0) warp.block().warp_exited();
  });
}

Action bpt(Decoder& d) {
  d.expect(84, 3, 3);  // .TRAP
  d.ignore(34, 3);
  return [](Warp&) { throw Error("the kernel trapped"); };
}

Action bssy(Decoder& d) {
  d.ignore(34, 30);  // the target has no effect
  return if_predicate(d,
                      [index = d.bits(16, 4)](Warp& warp, LaneMask lanes) { warp.flow().enter_barrier(lanes, index); });
}

Action break_out(Decoder& d) {
  return if_predicate(d,
                      [index = d.bits(16, 4)](Warp& warp, LaneMask lanes) { warp.flow().leave_barrier(lanes, index); });
}

Action bsync(Decoder& d) {
  return if_predicate(
      d, [index = d.bits(16, 4)](Warp& warp, LaneMask lanes) { warp.flow().wait_at_barrier(lanes, index); });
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
  const uint32_t selector = d.bits(24, 6);
  if (!is_writable(selector) && selector != kExitedLanes && selector != kActiveLanes) d.refuse(24, 6);
  return [=, to = d.destination(), clear = selector < kFirstStatePlane && d.bit(84)](Warp& warp) {
    Divergence& flow = warp.flow();
    const uint32_t value = is_writable(selector)      ? writable_state(flow, selector)
                           : selector == kActiveLanes ? flow.active()
                                                      : ~flow.live();
    warp.write(to, warp.read(Source{.index = value}));
    if (clear) flow.barrier(selector) = 0;
  };
}

Action bmov_write(Decoder& d) {
  const uint32_t selector = d.bits(24, 6);
  if (!is_writable(selector)) d.refuse(24, 6);
  return [selector, from = d.only_b()](Warp& warp) {
    writable_state(warp.flow(), selector) = warp.read(from)[first_lane(warp.executing())];
  };
}

Action warpsync(Decoder& d, Source mask) {
  const auto meeting = static_cast<Divergence::Meeting>(d.choice(85, 2, 3));
  const int64_t distance = meeting == Divergence::Meeting::kCollective ? branch_distance(d) : 0;
  return if_predicate(d, [=](Warp& warp, LaneMask lanes) {
    warp.flow().meet(lanes, warp.read(mask), meeting, warp.flow().pc() + distance);
  });
}

Action warpsync_all(Decoder& d) { return warpsync(d, {.index = kAllLanes}); }
Action warpsync_some(Decoder& d) { return warpsync(d, d.a()); }

Action endcollective(Decoder& d) {
  return if_predicate(d, [](Warp& warp, LaneMask) { warp.flow().end_collective(); });
}

Action yield(Decoder& d) {
  return if_predicate(d, [](Warp& warp, LaneMask) { warp.flow().yield(); });
}

Action nanosleep(Decoder& d) {
  d.only_b();  // the time, which is only an upper bound
  return yield(d);
}

// With both in a register, the barrier is in its low bits and the count in its high half.
template <bool kBarrierInRegister, bool kCountInRegister>
Action bar(Decoder& d) {
  enum Mode : uint8_t { kSync, kArrive, kReduce, kModes };
  const uint32_t mode = d.choice(77, 3, kModes);
  const auto reduction = mode == kReduce ? static_cast<Block::Reduction>(d.choice(74, 2, 3)) : Block::Reduction::kNone;
  const Predicate vote = mode == kReduce ? d.predicate(87) : Predicate{};
  const Source barrier = kBarrierInRegister ? d.register_at(32) : Source{.index = d.bits(54, 4)};
  const Source count = kCountInRegister ? d.register_at(32) : Source{.index = d.bits(42, 12)};
  d.ignore(80, 1);  // .DEFER_BLOCKING
  return [=](Warp& warp) {
    const unsigned lane = first_lane(warp.executing());
    const uint32_t threads = warp.read(count)[lane] >> (kBarrierInRegister && kCountInRegister ? 16 : 0) & 0xfff;
    warp.block().arrive(
        warp, {warp.read(barrier)[lane] % Block::kBarriers, threads, mode != kArrive, reduction, warp.test(vote)});
  };
}

Action b2r(Decoder& d) {
  d.expect(78, 2, 1);  // .RESULT
  return [to = d.destination(), holds = d.predicate_destination(81)](Warp& warp) {
    warp.write(to, warp.read(Source{.index = warp.barrier_result.count}));
    warp.write(holds, warp.barrier_result.holds ? kAllLanes : 0);
  };
}

Action nop(Decoder&) {
  return [](Warp&) {};
}

// Every access takes effect at once and in order, so fences and cache control have nothing to do.
Action membar(Decoder& d) {
  d.ignore(76, 5);
  return nop(d);
}

Action cctl(Decoder& d) {
  d.expect(24, 8, 0xff);
  d.expect(87, 4, 4);  // .IVALL
  return nop(d);
}

// Waiting until few operations remain is taken as waiting for all: strict mode may miss a fault, but invents none.
Action depbar(Decoder& d) {
  const uint32_t counted = d.choice(44, 3, 6);
  d.ignore(38, 6);
  d.await_scoreboards(d.bits(32, 6) | d.bits(47, 1) << counted);
  return nop(d);
}

constexpr Opcode kFlowOpcodes[] = {
    {0x947, "BRA", bra},
    {0x547, "BRA.U", bra_uniform},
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
    {.code = 0x94e, .name = "LEPC", .decode = lepc_target, .first_sm = 90},
    {0x94d, "EXIT", exit_lanes},
    {0x95c, "BPT", bpt},
    {0x945, "BSSY", bssy},
    {0x942, "BREAK", break_out},
    {0x941, "BSYNC", bsync},
    {0x355, "BMOV", bmov_read, Queue::kOther},
    {0x356, "BMOV", bmov_write, Queue::kOther},
    {0x956, "BMOV", bmov_write, Queue::kOther},
    {.code = 0x948, .name = "WARPSYNC", .decode = warpsync_all, .first_sm = 90},
    {.code = 0x348, .name = "WARPSYNC", .decode = warpsync_some, .first_sm = 90},
    {.code = 0x91b, .name = "ENDCOLLECTIVE", .decode = endcollective, .first_sm = 90},
    {0x946, "YIELD", yield},
    {0x15d, "NANOSLEEP", nanosleep},
    {0xb1d, "BAR", bar<false, false>, Queue::kShared},
    {0x91d, "BAR", bar<false, true>, Queue::kShared},
    {0x51d, "BAR", bar<true, false>, Queue::kShared},
    {0x31d, "BAR", bar<true, true>, Queue::kShared},
    {0x31c, "B2R", b2r, Queue::kOther},
    {0x918, "NOP", nop},
    {0x992, "MEMBAR", membar, Queue::kGlobal},
    {0x9ab, "ERRBAR", nop},
    {0x5ab, "CGAERRBAR", nop},
    {0x98f, "CCTL", cctl, Queue::kGlobal},
    {0x9af, "LDGDEPBAR", nop, Queue::kGlobal},
    {0x91a, "DEPBAR", depbar},
};

}  // namespace

std::span<const Opcode> flow_opcodes() { return kFlowOpcodes; }

}  // namespace warpstop::simulator
