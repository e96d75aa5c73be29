// Moves between registers, predicates and special registers.

#include "runtime/simulator/block.h"
#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {
namespace {

WideSource wide_immediate(int64_t value) {
  return {{.index = static_cast<uint32_t>(value)}, {.index = static_cast<uint32_t>(value >> 32)}};
}

Action wide_move(Decoder& d, WideSource from) {
  return [to = d.destination(2), from](Warp& warp) { warp.write(to, warp.read(from)); };
}

Action mov(Decoder& d) {
  if (!d.is_uniform()) d.expect(kMovedBytes, 0xf);  // all four bytes
  if (d.sm() >= 120 && d.bit(kIs64Bit)) return wide_move(d, Decoder::widen(d.only_b(Signs::kNone, 2), Signs::kNone));
  return [to = d.destination(), from = d.only_b()](Warp& warp) { warp.write(to, warp.read(from)); };
}

Action mov_wide_immediate(Decoder& d) { return wide_move(d, wide_immediate(d.signed_bits(kImmediate64))); }

// Compiled code keeps a register in Rpc for a few instructions. Any jump may overwrite it, and here every one does.
Words scrambled_by_jumps(const Warp& warp, const Words& values) {
  return map_lanes([key = warp.jumps() * 0x9e3779b9](uint32_t value) { return value ^ key; }, values);
}

Action rpcmov_write(Decoder& d) {
  return [half = d.bits(kPcHalf), from = d.only_b()](Warp& warp) {
    warp.return_pc[half] = scrambled_by_jumps(warp, warp.read(from));
  };
}

Action rpcmov_read(Decoder& d) {
  return [half = d.bits(kPcHalf), to = d.destination()](Warp& warp) {
    warp.write(to, scrambled_by_jumps(warp, warp.return_pc[half]));
  };
}

// The predicate tells the lanes whose value was not the one taken. With .OR, those that have it keep it.
Action r2ur(Decoder& d) {
  return [to = d.uniform_destination(), from = d.a(), differs = d.predicate_destination(kPredicateOut),
          keeps = d.bit(kKeepsPredicate)](Warp& warp) {
    const Words values = warp.read(from);
    warp.write(to, values);
    if (differs.index == Predicate::kTrue) return;
    const uint32_t taken = values[first_lane(warp.executing())];
    const LaneMask kept = keeps ? warp.test(differs) : 0;
    warp.write(differs, kept | lanes_where([&](unsigned lane) { return values[lane] != taken; }));
  };
}

Action sel(Decoder& d) {
  return lanewise(
      d.destination(), [](uint32_t a, uint32_t b, bool first) { return first ? a : b; }, d.a(), d.only_b(),
      d.predicate(kPredicateIn));
}

// Its forms are its own: the immediate has 33 bits, and a register takes the form that elsewhere is a constant's.
Action sel_wide(Decoder& d) {
  const WideSource second = d.form() == kRRImmediate  ? wide_immediate(d.signed_bits(kImmediate33))
                            : d.form() == kRRConstant ? d.pair_at(kRb)
                                                      : d.uniform_pair_at(kRb);
  return lanewise(
      d.destination(2), [](uint64_t a, uint64_t b, bool first) { return first ? a : b; }, d.pair_at(kRa), second,
      d.predicate(kPredicateIn));
}

/// The predicates that P2R and R2P name by a mask, and the byte of the register that holds them.
struct PredicateByte {
  explicit PredicateByte(Decoder& d)
      : first(d.is_uniform() ? Predicate::kUniform : 0),
        mask(d.bits(kPredicateMask)),
        shift(8 * d.bits(kPredicateByte)) {}

  EachLane each() const { return {mask & 0x7f}; }
  Predicate predicate(unsigned number) const { return {static_cast<uint8_t>(first + number)}; }

  unsigned first;
  uint32_t mask, shift;
};

Action p2r(Decoder& d) {
  const PredicateByte byte(d);
  for (const unsigned number : byte.each()) d.note_read(kFirstPredicateSlot + byte.predicate(number).index);
  return [=, to = d.destination(), rest = d.a()](Warp& warp) {
    Words values = map_lanes([&](uint32_t value) { return value & ~(byte.mask << byte.shift); }, warp.read(rest));
    for (const unsigned number : byte.each()) {
      for (const unsigned lane : EachLane{warp.test(byte.predicate(number))})
        values[lane] |= 1U << (byte.shift + number);
    }
    warp.write(to, values);
  };
}

Action r2p(Decoder& d) {
  const PredicateByte byte(d);
  for (const unsigned number : byte.each()) d.note_write(kFirstPredicateSlot + byte.predicate(number).index);
  return [=, from = d.a()](Warp& warp) {
    const Words values = warp.read(from);
    for (const unsigned number : byte.each()) {
      warp.write(byte.predicate(number),
                 lanes_where([&](unsigned lane) { return values[lane] >> (byte.shift + number) & 1; }));
    }
  };
}

Dim3 thread_index(const Warp& warp, unsigned lane) {
  const Dim3 size = warp.environment().shape.block;
  const uint32_t flat = warp.index() * kWarpSize + lane;
  return flat < size.x ? Dim3{flat, 0, 0} : size.unflatten(flat);
}

using SpecialRegister = uint64_t (*)(const Warp& warp, unsigned lane);

SpecialRegister special_register(Decoder& d) {
  using W = const Warp&;
  switch (d.bits(kSpecialRegister)) {
    case 0x00: return [](W, unsigned lane) -> uint64_t { return lane; };
    case 0x02:  // VIRTCFG
      return
          [](W w, unsigned) -> uint64_t { return w.environment().machine.architecture.warps_per_multiprocessor << 8; };
    case 0x03:
      return [](W w, unsigned lane) -> uint64_t {
        return w.block().multiprocessor() << 20 | w.index() << 8 | lane;
      };  // VIRTID
    case 0x21: return [](W w, unsigned lane) -> uint64_t { return thread_index(w, lane).x; };
    case 0x22: return [](W w, unsigned lane) -> uint64_t { return thread_index(w, lane).y; };
    case 0x23: return [](W w, unsigned lane) -> uint64_t { return thread_index(w, lane).z; };
    case 0x25: return [](W w, unsigned) -> uint64_t { return w.block().coordinates().x; };
    case 0x26: return [](W w, unsigned) -> uint64_t { return w.block().coordinates().y; };
    case 0x27: return [](W w, unsigned) -> uint64_t { return w.block().coordinates().z; };
    case 0x2f: return [](W w, unsigned) -> uint64_t { return w.layout().shared_window >> 32; };  // SWINHI
    case 0x30: return [](W w, unsigned) -> uint64_t { return w.layout().shared_window & ~0U; };  // SWINLO
    case 0x32: return [](W w, unsigned) -> uint64_t { return w.environment().shared_size; };     // SMEMSZ
    case 0x37:
      return [](W w, unsigned) -> uint64_t {
        return w.environment().stack_top - w.environment().stack_size;
      };                                                                                           // LMEMHIOFF
    case 0x38: return [](W, unsigned lane) -> uint64_t { return lane_bit(lane); };                 // EQMASK
    case 0x39: return [](W, unsigned lane) -> uint64_t { return ~(kAllLanes << lane); };           // LTMASK
    case 0x3a: return [](W, unsigned lane) -> uint64_t { return ~(kAllLanes << lane << 1); };      // LEMASK
    case 0x3b: return [](W, unsigned lane) -> uint64_t { return kAllLanes << lane << 1; };         // GTMASK
    case 0x3c: return [](W, unsigned lane) -> uint64_t { return kAllLanes << lane; };              // GEMASK
    case 0x43: return [](W w, unsigned) -> uint64_t { return w.block().multiprocessor(); };        // VIRTUALSMID
    case 0x50: return [](W w, unsigned) -> uint64_t { return w.environment().machine.executed; };  // CLOCKLO
    case 0x51: return [](W w, unsigned) -> uint64_t { return w.environment().machine.executed >> 32; };
    case 0x52: return [](W w, unsigned) -> uint64_t { return w.environment().machine.global_timer(); };
    case 0x53: return [](W w, unsigned) -> uint64_t { return w.environment().machine.global_timer() >> 32; };
    case 0x88: return [](W w, unsigned) -> uint64_t { return w.block().rank(); };
    case 0x8a:  // which of a launch's two sizes of cluster the block has
    case 0xff: return [](W, unsigned) -> uint64_t { return 0; };
    default: d.refuse(kSpecialRegister);
  }
}

Action read_special(Decoder& d, unsigned words) {
  const bool is_clock = d.bits(kSpecialRegister) >> 2 == 0x50 >> 2;  // which is read once, so that all lanes agree
  return [words, is_clock, to = d.destination(words), read = special_register(d)](Warp& warp) {
    const uint64_t time = is_clock ? read(warp, 0) : 0;
    const DoubleWords values = per_lane([&](unsigned lane) { return is_clock ? time : read(warp, lane); });
    if (words == 2) return warp.write(to, values);
    warp.write(to, low_words(values));
  };
}

Action s2r(Decoder& d) { return read_special(d, 1); }
Action cs2r(Decoder& d) { return read_special(d, d.bit(kIs64Bit) ? 2 : 1); }

constexpr Opcode kMoveOpcodes[] = {
    {0x002, "MOV", mov},
    {0x007, "SEL", sel},
    {0x803, "P2R", p2r},
    {0x804, "R2P", r2p},
    row(0x402, "MOV.64", mov_wide_immediate).on(120),
    row(0x407, "SEL.64", sel_wide).on(120),
    row(0x607, "SEL.64", sel_wide).on(120),
    row(0xe07, "SEL.64", sel_wide).on(120),
    row(0x352, "RPCMOV", rpcmov_write),
    row(0x353, "RPCMOV", rpcmov_read),
    row(0x3c2, "R2UR", r2ur, Queue::kOther).on(75, 89),
    row(0x2ca, "R2UR", r2ur).on(90),
    {0x919, "S2R", s2r, Queue::kOther},
    {0x805, "CS2R", cs2r},
    uniform(0x082, "UMOV", mov),
    uniform(0x087, "USEL", sel),
    uniform(0x883, "UP2UR", p2r),
    uniform(0x884, "UR2UP", r2p),
    uniform(0x9c3, "S2UR", s2r, Queue::kOther),
    uniform(0x8cb, "CS2UR", cs2r, Queue::kOther).on(120),
    uniform(0x482, "UMOV.64", mov_wide_immediate).on(120),
    uniform(0x487, "USEL.64", sel_wide).on(120),
    uniform(0xc87, "USEL.64", sel_wide).on(120),
};

}  // namespace

std::span<const Opcode> move_opcodes() { return kMoveOpcodes; }

}  // namespace warpstop::simulator
