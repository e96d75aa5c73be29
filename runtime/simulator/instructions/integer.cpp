// Integer arithmetic and comparison.

#include <algorithm>
#include <cstdlib>

#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {
namespace {

// A negated operand reads as its complement. The one that completes the negation is added here, but not by the .X
// forms, for which it arrives as the carry of the word below.
uint32_t negation_carry(bool extended, std::initializer_list<Source> operands) {
  return extended ? 0 : std::ranges::count(operands, ~0U, &Source::flip);
}

LaneMask carry_in(const Warp& warp, bool extended, Predicate carry) { return extended ? warp.test(carry) : 0; }

void add_carries(DoubleWords& sums, LaneMask carries) {
  for (const unsigned lane : EachLane{carries}) ++sums[lane];
}

LaneMask carried(const DoubleWords& sums, uint64_t times) {
  return lanes_where([&](unsigned lane) { return sums[lane] >> 32 >= times; });
}

Action iadd3(Decoder& d) {
  const Source a = d.a(Signs::kInteger), b = d.b(Signs::kInteger), c = d.c(Signs::kInteger);
  const bool extended = d.bit(kWithCarry);
  const Predicate first_in = d.predicate(kPredicateIn), second_in = d.predicate(kSecondPredicateIn);
  const PredicatePair out(d);
  const uint64_t ones = negation_carry(extended, {a, b, c});
  if (!extended && !out.is_used()) {
    return lanewise(
        d.destination(), [ones](uint32_t x, uint32_t y, uint32_t z) -> uint32_t { return x + y + z + ones; }, a, b, c);
  }
  return [=, to = d.destination()](Warp& warp) {
    DoubleWords sums = map_lanes([&](uint32_t x, uint32_t y, uint32_t z) { return ones + x + y + z; }, warp.read(a),
                                 warp.read(b), warp.read(c));
    add_carries(sums, carry_in(warp, extended, first_in));
    add_carries(sums, carry_in(warp, extended, second_in));
    warp.write(to, low_words(sums));
    if (out.is_used()) out.write(warp, carried(sums, 1), carried(sums, 2));
  };
}

/// An integer operand of one word or two. One word stands in the high half, where its sign and its carry are those of
/// two.
WideSource left_aligned(Source first, bool wide) {
  return wide ? Decoder::widen(first, Signs::kInteger) : WideSource{{}, first};
}

void write_left_aligned(Warp& warp, Destination to, const DoubleWords& values, bool wide) {
  if (wide) return warp.write(to, values);
  warp.write(to, high_words(values));
}

/// One side of an addition's carries.
using Carries = std::array<Predicate, 2>;

Action add_with_carries(Decoder& d, bool wide, Source c, Carries in, Carries out) {
  __extension__ using Sum = unsigned __int128;
  const unsigned words = wide ? 2 : 1;
  const Source a = d.a(Signs::kInteger, words), b = d.only_b(Signs::kInteger, words);
  const bool extended = d.bit(kWithCarry);
  const uint64_t ones = negation_carry(extended, {a, b, c}), unit = wide ? 1 : uint64_t{1} << 32;
  const auto add = [=](uint64_t x, uint64_t y, uint64_t z, bool first, bool second) {
    return Sum{unit} * (ones + (extended ? first + second : 0)) + x + y + z;
  };
  return [=, to = d.destination(words)](Warp& warp) {
    const auto read = [&](Source source) { return warp.read(left_aligned(source, wide)); };
    const PerLane<Sum> sums = map_lanes(add, read(a), read(b), read(c), warp.read(in[0]), warp.read(in[1]));
    write_left_aligned(warp, to, map_lanes([](Sum sum) { return static_cast<uint64_t>(sum); }, sums), wide);
    for (unsigned carry = 0; carry < out.size(); ++carry) {
      warp.write(out[carry], lanes_where([&](unsigned lane) { return sums[lane] >> 64 > carry; }));
    }
  };
}

Action iadd(Decoder& d) {
  return add_with_carries(d, d.bit(kWideAdd), {}, {d.predicate(kPredicateIn), {.negated = true}},
                          {d.predicate_destination(kPredicateOut)});
}

Action iadd3_wide(Decoder& d) {
  return add_with_carries(d, true, d.c(Signs::kInteger, 2),
                          {d.predicate(kPredicateIn), d.predicate(kSecondPredicateIn)},
                          {d.predicate_destination(kPredicateOut), d.predicate_destination(kSecondPredicateOut)});
}

// Shifts A, or the high word of C:A, and adds B. A's negation applies after the shift.
Action lea(Decoder& d) {
  const Source a = d.a(), b = d.b(Signs::kInteger);
  const uint32_t flip = d.bit(kNegateA) ? ~0U : 0, shift = d.bits(kLeaShift);
  const bool sign_extend = d.bit(kLeaSignExtend), extended = d.bit(kWithCarry), high = d.bit(kHighWord);
  if (!high || sign_extend) d.ignore(kRc);
  const Source c = high && !sign_extend ? d.c() : Source{};
  const uint64_t ones = negation_carry(extended, {{.flip = flip}, b});
  const auto add = [=](uint32_t x, uint32_t y, uint32_t z) {
    const uint64_t upper = sign_extend ? static_cast<int32_t>(x) >> 31 : z;
    const uint32_t shifted = high ? (upper << 32 | x) << shift >> 32 : x << shift;
    return ones + (shifted ^ flip) + y;
  };
  return [=, to = d.destination(), in = d.predicate(kPredicateIn),
          out = d.predicate_destination(kPredicateOut)](Warp& warp) {
    DoubleWords sums = map_lanes(add, warp.read(a), warp.read(b), warp.read(c));
    add_carries(sums, carry_in(warp, extended, in));
    warp.write(to, low_words(sums));
    if (out.index != Predicate::kTrue) warp.write(out, carried(sums, 1));
  };
}

Action imad(Decoder& d) {
  const Source a = d.a(), b = d.b(), c = d.c(Signs::kInteger);
  const Predicate in = d.predicate(kPredicateIn);
  d.ignore(kSigned);  // signed or not, the low word is the same
  d.expect(kPredicateOut, Predicate::kTrue);
  if (d.bit(kWithCarry)) {
    return lanewise(
        d.destination(), [](uint32_t x, uint32_t y, uint32_t z, bool carry) { return x * y + z + carry; }, a, b, c, in);
  }
  const uint32_t one = negation_carry(false, {c});
  return lanewise(
      d.destination(), [one](uint32_t x, uint32_t y, uint32_t z) { return x * y + z + one; }, a, b, c);
}

// Both add a 64-bit C to the whole product. IMAD.HI keeps only the high word.
template <bool kHighOnly>
Action imad_wide(Decoder& d) {
  const Source a = d.a(), b = d.b();
  const WideSource c = Decoder::widen(d.c(Signs::kInteger, 2), Signs::kInteger);
  const bool is_signed = d.bit(kSigned), extended = d.bit(kWithCarry);
  const Predicate in = d.predicate(kPredicateIn), out = d.predicate_destination(kPredicateOut);
  const LaneMask ones = negation_carry(extended, {c.low}) != 0 ? kAllLanes : 0;
  return [=, to = d.destination(kHighOnly ? 1 : 2)](Warp& warp) {
    const auto multiply = [&](uint32_t x, uint32_t y) -> uint64_t {
      return is_signed ? int64_t{static_cast<int32_t>(x)} * static_cast<int32_t>(y) : uint64_t{x} * y;
    };
    const DoubleWords products = map_lanes(multiply, warp.read(a), warp.read(b));
    const LaneMask carries = ones | carry_in(warp, extended, in);
    DoubleWords sums = map_lanes(std::plus<>(), products, warp.read(c));
    add_carries(sums, carries);
    if constexpr (kHighOnly) {
      warp.write(to, high_words(sums));
    } else {
      warp.write(to, sums);
    }
    if (out.index == Predicate::kTrue) return;
    warp.write(out, lanes_where([&](unsigned lane) {
                 return has_lane(carries, lane) ? sums[lane] <= products[lane] : sums[lane] < products[lane];
               }));
  };
}

// `Operand` is a Source or a WideSource.
template <typename Operand>
Action compare_integers(Decoder& d, Operand a, Operand b) {
  const uint32_t wanted = d.bits(kIntegerRelations);
  const bool is_signed = d.bit(kSigned), extended = d.bit(kComparesHighWords);
  const Predicate low_words_result = d.predicate(kThirdPredicateIn);
  return [=, join = Join(d, kJoinOperation), out = PredicatePair(d)](Warp& warp) {
    const auto x = warp.read(a), y = warp.read(b);
    using Word = typename decltype(x)::value_type;
    const Word bias = is_signed ? std::rotr(Word{1}, 1) : 0;
    const LaneMask less = lanes_where([&](unsigned lane) { return (x[lane] ^ bias) < (y[lane] ^ bias); });
    const LaneMask equal = lanes_where([&](unsigned lane) { return x[lane] == y[lane]; });
    const auto if_wanted = [&](Relation found) { return (wanted & found) != 0 ? kAllLanes : 0; };
    const LaneMask result = (less & if_wanted(kLess)) | (~(less | equal) & if_wanted(kGreater)) |
                            (equal & (extended ? warp.test(low_words_result) : if_wanted(kEqual)));
    out.write(warp, join(warp, result), join(warp, ~result));
  };
}

Action isetp(Decoder& d) {
  if (d.sm() < 120 || !d.bit(kIs64Bit)) return compare_integers(d, d.a(), d.only_b());
  return compare_integers(d, d.pair_at(kRa), Decoder::widen(d.only_b(Signs::kNone, 2), Signs::kNone));
}

Action imnmx(Decoder& d) {
  const bool wide = d.sm() >= 120 && d.bit(kWideMinMax);
  if (d.sm() >= 120) d.expect(kMinMaxPredicates, 0x3ff);  // no further predicates
  const unsigned words = wide ? 2 : 1;
  const WideSource a = left_aligned(d.a(Signs::kNone, words), wide),
                   b = left_aligned(d.only_b(Signs::kNone, words), wide);
  const auto pick = [bias = uint64_t{d.bit(kSigned)} << 63](uint64_t x, uint64_t y, bool minimum) {
    return ((x ^ bias) < (y ^ bias)) == minimum ? x : y;
  };
  return [=, to = d.destination(words), minimum = d.predicate(kPredicateIn)](Warp& warp) {
    write_left_aligned(warp, to, map_lanes(pick, warp.read(a), warp.read(b), warp.read(minimum)), wide);
  };
}

Action iabs(Decoder& d) {
  return lanewise(
      d.destination(), [](uint32_t x) -> uint32_t { return std::abs(extend(x, 32, true)); }, d.only_b());
}

/// One 32-bit number, two of 16 bits or four of 8.
struct Packing {
  Packing(Decoder& d, bool has_sign, Field of_bytes)
      : is_signed(has_sign),
        width(d.bit(kPackedHalves)               ? 16
              : d.sm() >= 120 && d.bit(of_bytes) ? 8
                                                 : 32) {}

  template <typename F, typename... Operands>
  uint32_t apply(F f, Operands... operands) const {
    uint32_t result = 0;
    for (unsigned at = 0; at < 32; at += width) {
      result |= extend(f(extend(operands >> at, width, is_signed)...), width, false) << at;
    }
    return result;
  }
  int64_t wrap(int64_t value) const { return extend(value, width, is_signed); }
  int64_t range() const { return int64_t{1} << width; }
  int64_t clamp(int64_t value) const {
    const int64_t lowest = is_signed ? -range() / 2 : 0;
    return std::clamp(value, lowest, lowest + range() - 1);
  }

  bool is_signed;
  unsigned width;
};

struct MinMax {
  explicit MinMax(Decoder& d)
      : packing(d, d.bit(kMinMaxSigned), kMinMaxBytes), floor(d.bit(kMinMaxRelu) ? 0 : INT64_MIN) {}

  int64_t operator()(int64_t x, int64_t y, bool minimum) const {
    return std::max(floor, minimum ? std::min(x, y) : std::max(x, y));
  }

  Packing packing;
  int64_t floor;  // .RELU
};

Action viadd(Decoder& d) {
  const bool is_extended = d.sm() >= 120, saturates = is_extended && d.bit(kPackedAddSaturates);
  const Packing packing(d, is_extended && d.bit(kPackedAddSigned), kPackedAddBytes);
  const Source a = d.a(is_extended ? Signs::kInteger : Signs::kNone), b = d.only_b(Signs::kInteger);
  // An unsigned complement is too large by the whole range, which shows only in saturation.
  const int64_t rest = negation_carry(false, {a, b}) * (packing.is_signed ? 1 : 1 - packing.range());
  if (packing.width == 32 && !saturates) {
    return lanewise(
        d.destination(), [rest](uint32_t x, uint32_t y) -> uint32_t { return x + y + rest; }, a, b);
  }
  const auto add = [=](int64_t x, int64_t y) { return saturates ? packing.clamp(x + y + rest) : x + y + rest; };
  return lanewise(
      d.destination(), [=](uint32_t x, uint32_t y) { return packing.apply(add, x, y); }, a, b);
}

Action vimnmx(Decoder& d) {
  d.expect(kBothPredicatesOut, 0x3f);  // no predicate results
  const auto f = [pick = MinMax(d)](uint32_t a, uint32_t b, bool minimum) {
    return pick.packing.apply([&](int64_t x, int64_t y) { return pick(x, y, minimum); }, a, b);
  };
  return lanewise(d.destination(), f, d.a(), d.only_b(), d.predicate(kPredicateIn));
}

Action vimnmx3(Decoder& d) {
  const auto f = [pick = MinMax(d)](uint32_t a, uint32_t b, uint32_t c, bool minimum) {
    return pick.packing.apply([&](int64_t x, int64_t y, int64_t z) { return pick(pick(x, y, minimum), z, minimum); }, a,
                              b, c);
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c(), d.predicate(kPredicateIn));
}

Action viaddmnmx(Decoder& d) {
  const MinMax pick(d);
  const Source second = d.b(Signs::kInteger);
  const auto f = [pick, one = negation_carry(false, {second})](uint32_t a, uint32_t b, uint32_t c, bool minimum) {
    return pick.packing.apply(
        [&](int64_t x, int64_t y, int64_t z) { return pick(pick.packing.wrap(x + y + one), z, minimum); }, a, b, c);
  };
  return lanewise(d.destination(), f, d.a(), second, d.c(), d.predicate(kPredicateIn));
}

Action vabsdiff(Decoder& d) {
  d.expect(kPredicateOut, Predicate::kTrue);
  const auto f = [is_signed = d.bit(kSigned)](uint32_t a, uint32_t b, uint32_t c) -> uint32_t {
    return c + std::abs(extend(a, 32, is_signed) - extend(b, 32, is_signed));
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c());
}

Action vabsdiff4(Decoder& d) {
  d.expect(kPredicateOut, Predicate::kTrue);
  const bool accumulate = d.bit(kAccumulates);
  const auto f = [accumulate, is_signed = d.bit(kSigned)](uint32_t a, uint32_t b, uint32_t c) {
    uint32_t total = accumulate ? c : 0;
    for (unsigned at = 0; at < 32; at += 8) {
      total += std::abs(extend(a >> at, 8, is_signed) - extend(b >> at, 8, is_signed)) << (accumulate ? 0 : at);
    }
    return total;
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c());
}

// Four bytes or two halves of A, times as many bytes of B.
Action idp(Decoder& d) {
  const bool a_signed = d.bit(kSigned), b_signed = d.bit(kDotSignedB);
  const unsigned width = d.bit(kDotOfHalves) ? 16 : 8, skipped = width == 16 && d.bit(kDotHighBytes) ? 16 : 0;
  const auto f = [=](uint32_t a, uint32_t b, uint32_t total) {
    for (unsigned i = 0; i < 32 / width; ++i) {
      total += extend(a >> (i * width), width, a_signed) * extend(b >> (skipped + 8 * i), 8, b_signed);
    }
    return total;
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c());
}

constexpr Opcode kIntegerOpcodes[] = {
    {0x010, "IADD3", iadd3},
    {0x011, "LEA", lea},
    {0x024, "IMAD", imad},
    {0x025, "IMAD.WIDE", imad_wide<false>},
    {0x027, "IMAD.HI", imad_wide<true>},
    {0x00c, "ISETP", isetp},
    {0x017, "IMNMX", imnmx},
    row(0x035, "IADD", iadd).on(120),
    {0x013, "IABS", iabs},
    row(0x036, "VIADD", viadd).on(90),
    row(0x048, "VIMNMX", vimnmx).on(90),
    row(0x00f, "VIMNMX3", vimnmx3).on(90),
    row(0x046, "VIADDMNMX", viaddmnmx).on(90),
    {0x014, "VABSDIFF", vabsdiff},
    {0x015, "VABSDIFF4", vabsdiff4},
    {0x026, "IDP", idp},
    uniform(0x090, "UIADD3", iadd3),
    uniform(0x091, "ULEA", lea),
    uniform(0x0a4, "UIMAD", imad),
    uniform(0x0a5, "UIMAD.WIDE", imad_wide<false>),
    uniform(0x08c, "UISETP", isetp),
    uniform(0x097, "UIADD3.64", iadd3_wide).on(90),
    uniform(0x0a6, "UIMAD.HI", imad_wide<true>).on(120),
    uniform(0x085, "UIMNMX", imnmx).on(120),
    uniform(0x04d, "UIABS", iabs).on(120),
    uniform(0x049, "UVIADD", viadd).on(120),
    uniform(0x04a, "UVIMNMX", vimnmx).on(120),
};

}  // namespace

std::span<const Opcode> integer_opcodes() { return kIntegerOpcodes; }

}  // namespace warpstop::simulator
