// Moves between registers, predicates and special registers.

#include "runtime/simulator/block.h"
#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {
namespace {

Action mov(Decoder& d) {
  if (!d.is_uniform()) d.expect(72, 4, 0xf);  // all four bytes
  return [to = d.destination(), from = d.only_b()](Warp& warp) { warp.write(to, warp.read(from)); };
}

// Its predicate marks the lanes whose value is not the one that was taken.
Action r2ur(Decoder& d) {
  return [to = d.uniform_destination(), from = d.a(), differs = d.predicate_destination(81)](Warp& warp) {
    const Words values = warp.read(from);
    warp.write(to, values);
    if (differs.index == Predicate::kTrue) return;
    const uint32_t taken = values[first_lane(warp.executing())];
    warp.write(differs, lanes_where([&](unsigned lane) { return values[lane] != taken; }));
  };
}

Action sel(Decoder& d) {
  return lanewise(
      d.destination(), [](uint32_t a, uint32_t b, bool first) { return first ? a : b; }, d.a(), d.only_b(),
      d.predicate(87));
}

/// The predicates that P2R and R2P name by a mask, and the byte of the register that holds them.
struct PredicateByte {
  explicit PredicateByte(Decoder& d)
      : first(d.is_uniform() ? Predicate::kUniform : 0), mask(d.bits(32, 8)), shift(8 * d.bits(76, 2)) {}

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
  switch (d.bits(72, 8)) {
    case 0x00: return [](W, unsigned lane) -> uint64_t { return lane; };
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
    case 0x2f: return [](W, unsigned) -> uint64_t { return kSharedWindow >> 32; };                       // SWINHI
    case 0x32: return [](W w, unsigned) -> uint64_t { return w.environment().shared_size; };             // SMEMSZ
    case 0x37: return [](W w, unsigned) -> uint64_t { return kStackTop - w.environment().stack_size; };  // LMEMHIOFF
    case 0x38: return [](W, unsigned lane) -> uint64_t { return lane_bit(lane); };                       // EQMASK
    case 0x39: return [](W, unsigned lane) -> uint64_t { return ~(kAllLanes << lane); };                 // LTMASK
    case 0x3a: return [](W, unsigned lane) -> uint64_t { return ~(kAllLanes << lane << 1); };            // LEMASK
    case 0x3b: return [](W, unsigned lane) -> uint64_t { return kAllLanes << lane << 1; };               // GTMASK
    case 0x3c: return [](W, unsigned lane) -> uint64_t { return kAllLanes << lane; };                    // GEMASK
    case 0x43: return [](W w, unsigned) -> uint64_t { return w.block().multiprocessor(); };              // VIRTUALSMID
    case 0x50:                                                                                           // CLOCKLO
    case 0x52: return [](W w, unsigned) -> uint64_t { return w.environment().machine.executed; };  // GLOBALTIMERLO
    case 0x51:
    case 0x53: return [](W w, unsigned) -> uint64_t { return w.environment().machine.executed >> 32; };
    case 0x88:  // the block's rank in its cluster
    case 0xff: return [](W, unsigned) -> uint64_t { return 0; };
    default: d.refuse(72, 8);
  }
}

Action read_special(Decoder& d, unsigned words) {
  return [words, to = d.destination(words), read = special_register(d)](Warp& warp) {
    const DoubleWords values = per_lane([&](unsigned lane) { return read(warp, lane); });
    if (words == 2) return warp.write(to, values);
    warp.write(to, map_lanes([](uint64_t value) { return static_cast<uint32_t>(value); }, values));
  };
}

Action s2r(Decoder& d) { return read_special(d, 1); }
Action cs2r(Decoder& d) { return read_special(d, d.bit(80) ? 2 : 1); }

constexpr Opcode kMoveOpcodes[] = {
    {0x002, "MOV", mov},
    {0x007, "SEL", sel},
    {0x803, "P2R", p2r},
    {0x804, "R2P", r2p},
    {.code = 0x2ca, .name = "R2UR", .decode = r2ur, .first_sm = 90},
    {0x919, "S2R", s2r, Queue::kOther},
    {0x805, "CS2R", cs2r},
    uniform(0x082, "UMOV", mov),
    uniform(0x087, "USEL", sel),
    uniform(0x883, "UP2UR", p2r),
    uniform(0x884, "UR2UP", r2p),
    uniform(0x9c3, "S2UR", s2r, Queue::kOther),
};

}  // namespace

std::span<const Opcode> move_opcodes() { return kMoveOpcodes; }

}  // namespace warpstop::simulator
