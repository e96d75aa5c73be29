// Arithmetic and comparison on pairs of 16-bit floats.

#include "runtime/simulator/instructions/families.h"
#include "runtime/simulator/instructions/float_format.h"

namespace warpstop::simulator {
namespace {

using Pair = std::array<double, 2>;

/// An operand, and which of its halves feed the two results.
struct HalfOperand {
  Source source;
  std::array<unsigned, 2> shifts{0, 16};
  bool is_single = false;  ///< it is one float, which is truncated and feeds both
};

HalfOperand swizzled(Decoder& d, Source source, Field field) {
  switch (d.bits(field)) {
    case 0: return {source};
    case 2: return {source, {0, 0}};
    case 3: return {source, {16, 16}};
    default: break;
  }
  if (d.sm() != 75) d.refuse(field);
  source.keep |= 0xffff;
  source.flip &= ~0xffffU;
  return {.source = source, .is_single = true};
}

HalfOperand half_a(Decoder& d) { return swizzled(d, d.a(Signs::kHalves), kSwizzleA); }

// An immediate, which fills the low word, has no swizzle.
HalfOperand in_low_word(Decoder& d, Source source) {
  return d.has_immediate() ? HalfOperand{source} : swizzled(d, source, kSwizzleLow);
}

std::array<HalfOperand, 2> half_b_and_c(Decoder& d, Field high_word_swizzle) {
  const Source b = d.b(Signs::kHalves), c = d.c(Signs::kHalves);
  if (d.c_is_in_low_word()) return {swizzled(d, b, high_word_swizzle), in_low_word(d, c)};
  return {in_low_word(d, b), swizzled(d, c, high_word_swizzle)};
}

/// How an instruction reads and writes its halves.
struct HalfMode {
  HalfMode(Decoder& d, Field is_bfloat16)
      : format(d.bit(is_bfloat16) ? kBrainHalf : kHalf), flush(d.bit(kFlushToZero)) {}

  PerLane<Pair> read(const Warp& warp, const HalfOperand& operand) const {
    const auto half = [&](uint32_t bits) { return format.decode(flush ? format.flush(bits) : bits); };
    return map_lanes(
        [&](uint32_t bits) {
          if (operand.is_single) bits = 0x10001 * kHalf.encode(as_float(bits), Rounding::kTowardZero);
          return Pair{half(bits >> operand.shifts[0]), half(bits >> operand.shifts[1])};
        },
        warp.read(operand.source));
  }
  uint32_t encode(double value) const {
    const bool tiny = flush && std::abs(value) < std::ldexp(1.0, 1 - format.bias());
    return format.encode(tiny ? std::copysign(0.0, value) : value);
  }

  FloatFormat format;
  bool flush;
};

template <typename F>
Action half_arithmetic(Decoder& d, F f, HalfOperand b, HalfOperand c = {}, Predicate predicate = {}) {
  return [=, mode = HalfMode(d, kBfloat16), a = half_a(d), to = d.destination()](Warp& warp) {
    const auto both = [&](const Pair& x, const Pair& y, const Pair& z, bool p) {
      return mode.encode(f(x[0], y[0], z[0], p)) | mode.encode(f(x[1], y[1], z[1], p)) << 16;
    };
    warp.write(to, map_lanes(both, mode.read(warp, a), mode.read(warp, b), mode.read(warp, c), warp.read(predicate)));
  };
}

double saturate_if(bool clamp, double value) { return clamp ? saturate(value) : value; }

// With .F32 it adds one pair of halves, and is how a half becomes a float.
Action hadd2(Decoder& d) {
  const HalfOperand second = in_low_word(d, d.only_c(Signs::kHalves));
  const auto f = [clamp = d.bit(kSaturate)](double a, double b, double, bool) {
    return saturate_if(clamp, add_for_narrowing(a, b));
  };
  if (!d.bit(kGivesSingle)) return half_arithmetic(d, f, second);
  return [=, mode = HalfMode(d, kBfloat16), first = half_a(d), to = d.destination()](Warp& warp) {
    const auto add = [&](const Pair& a, const Pair& b) {
      return single_result(static_cast<float>(f(a[0], b[0], 0, false)));
    };
    warp.write(to, map_lanes(add, mode.read(warp, first), mode.read(warp, second)));
  };
}

Action hmul2(Decoder& d) {
  const auto f = [clamp = d.bit(kSaturate)](double a, double b, double, bool) { return saturate_if(clamp, a * b); };
  return half_arithmetic(d, f, in_low_word(d, d.only_b(Signs::kHalves)));
}

Action hfma2(Decoder& d) {
  const bool clamp = d.bit(kSaturate), relu = d.bit(kHalfRelu);
  if (relu) d.expect(kPredicateIn, Predicate::kTrue);
  const auto f = [=](double a, double b, double c, bool) {
    const double result = saturate_if(clamp, add_for_narrowing(a * b, c));
    return relu && result <= 0 ? 0 : result;
  };
  auto [b, c] = half_b_and_c(d, kSwizzleHigh);
  if (d.bit(kNegatesHighHalf)) b.source.flip ^= 0x80000000;  // .H0_NH1
  return half_arithmetic(d, f, b, c);
}

auto half_extreme(Decoder& d) {
  return [nan_wins = d.bit(kNanWins)](double a, double b, bool minimum) -> double {
    if (nan_wins && std::isunordered(a, b)) return NAN;
    return first_is_extreme(a, b, minimum) ? a : b;
  };
}

Action hmnmx2(Decoder& d) {
  const auto f = [pick = half_extreme(d)](double a, double b, double, bool minimum) { return pick(a, b, minimum); };
  return half_arithmetic(d, f, in_low_word(d, d.only_b(Signs::kHalves)), {}, d.predicate(kPredicateIn));
}

Action vhmnmx(Decoder& d) {
  const auto f = [pick = half_extreme(d)](double a, double b, double c, bool minimum) {
    return pick(pick(a, b, minimum), c, minimum);
  };
  const auto [b, c] = half_b_and_c(d, kMinMaxSwizzleHigh);
  return half_arithmetic(d, f, b, c, d.predicate(kPredicateIn));
}

// Gives the lanes in which the comparison holds, for each half.
auto half_comparison(Decoder& d, HalfMode mode) {
  return [mode, a = half_a(d), b = in_low_word(d, d.only_c(Signs::kHalves)), wanted = d.bits(kFloatRelations),
          join = Join(d, kHalfJoinOperation)](const Warp& warp) {
    const PerLane<Pair> x = mode.read(warp, a), y = mode.read(warp, b);
    const auto holds = [&](unsigned half) {
      return join(warp, lanes_where([&](unsigned lane) { return wanted & relation(x[lane][half], y[lane][half]); }));
    };
    return std::pair(holds(0), holds(1));
  };
}

Action hset2(Decoder& d) {
  const HalfMode mode(d, kComparesBfloat16);
  return [compare = half_comparison(d, mode), truth = d.bit(kGivesOne) ? mode.encode(1) : 0xffff,
          to = d.destination()](Warp& warp) {
    const std::pair holds = compare(warp);
    warp.write(to, per_lane([&](unsigned lane) {
                 return (has_lane(holds.first, lane) ? truth : 0) | (has_lane(holds.second, lane) ? truth << 16 : 0);
               }));
  };
}

Action hsetp2(Decoder& d) {
  return [compare = half_comparison(d, HalfMode(d, kComparesBfloat16)), both = d.bit(kAndsHalves),
          out = PredicatePair(d)](Warp& warp) {
    const auto [low, high] = compare(warp);
    if (both) return out.write(warp, low & high, ~(low & high));
    out.write(warp, low, high);
  };
}

constexpr Opcode kHalfOpcodes[] = {
    {0x030, "HADD2", hadd2},   {0x032, "HMUL2", hmul2},
    {0x031, "HFMA2", hfma2},   row(0x035, "HFMA2.MMA", hfma2).on(80, 103),
    {0x040, "HMNMX2", hmnmx2}, row(0x047, "VHMNMX", vhmnmx).on(90),
    {0x033, "HSET2", hset2},   {0x034, "HSETP2", hsetp2},
};

}  // namespace

std::span<const Opcode> half_opcodes() { return kHalfOpcodes; }

}  // namespace warpstop::simulator
