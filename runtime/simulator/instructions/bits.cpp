// Logic, shifts and the rearranging of bits.

#include <algorithm>

#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {
namespace {

/// A function of three bits, given by its table and applied to each bit of three words.
class TruthTable {
 public:
  explicit TruthTable(uint32_t table) {
    for (unsigned row = 0; row < rows_.size(); ++row) rows_[row] = 0U - (table >> row & 1);
  }

  uint32_t operator()(uint32_t a, uint32_t b, uint32_t c) const {
    const auto pick = [](uint32_t by, uint32_t clear, uint32_t set) { return clear ^ (by & (clear ^ set)); };
    return pick(a, pick(b, pick(c, rows_[0], rows_[1]), pick(c, rows_[2], rows_[3])),
                pick(b, pick(c, rows_[4], rows_[5]), pick(c, rows_[6], rows_[7])));
  }

 private:
  std::array<uint32_t, 8> rows_;
};

Action lop3(Decoder& d) {
  const Source a = d.a(), b = d.b(), c = d.c();
  const TruthTable table(d.bits(kTruthTable));
  const Predicate in = d.predicate(kPredicateIn), out = d.predicate_destination(kPredicateOut);
  return [=, to = d.destination(), both = d.bit(kAndsPredicate)](Warp& warp) {
    const Words results = map_lanes(table, warp.read(a), warp.read(b), warp.read(c));
    warp.write(to, results);
    if (out.index == Predicate::kTrue) return;
    const LaneMask nonzero = lanes_where([&](unsigned lane) { return results[lane] != 0; });
    warp.write(out, both ? nonzero & warp.test(in) : nonzero | warp.test(in));
  };
}

Action plop3(Decoder& d) {
  const TruthTable first(d.bits(kTruthTableLow) | d.bits(kTruthTableHigh) << 3), second(d.bits(kSecondTruthTable));
  const Predicate p = d.predicate(kPredicateIn), q = d.predicate(kSecondPredicateIn),
                  r = d.predicate(kThirdPredicateIn, d.is_uniform() || d.bit(kThirdIsUniform));
  return [=, out = PredicatePair(d)](Warp& warp) {
    const LaneMask a = warp.test(p), b = warp.test(q), c = warp.test(r);
    out.write(warp, first(a, b, c), second(a, b, c));
  };
}

Action plop3_of_signs(Decoder& d) {
  const TruthTable first(d.bits(kTruthTable)), second(d.bits(kSecondTruthTable));
  return [=, x = d.a(), y = d.b(), z = d.c(), out = PredicatePair(d)](Warp& warp) {
    const auto signs = [&](const Source& source) {
      return lanes_where([values = warp.read(source)](unsigned lane) { return values[lane] >> 31; });
    };
    const LaneMask a = signs(x), b = signs(y), c = signs(z);
    out.write(warp, first(a, b, c), second(a, b, c));
  };
}

// Shifts the 64 bits C:A by B, and keeps one word.
Action shf(Decoder& d) {
  const bool is_signed = !d.bit(kShiftUnsigned), wrap = d.bit(kWrapsCount), right = d.bit(kShiftRight);
  const uint32_t width = d.bit(kShiftOfWord) ? 32 : 64, kept = d.bit(kHighWord) ? 32 : 0;
  const auto f = [=](uint32_t low, uint32_t amount, uint32_t high) -> uint32_t {
    const uint64_t value = uint64_t{high} << 32 | low;
    const uint32_t shift = wrap ? amount & (width - 1) : std::min(amount, width);
    if (right && is_signed) return static_cast<int64_t>(value) >> std::min(shift, 63U) >> kept;
    return shift == 64 ? 0 : (right ? value >> shift : value << shift) >> kept;
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c());
}

uint32_t bit_count(uint32_t value, bool wrap) { return wrap ? value % 32 : std::min(value, 32U); }

Action sgxt(Decoder& d) {
  const auto f = [is_signed = d.bit(kSigned), wrap = d.bit(kWrapsCount)](uint32_t value, uint32_t width) -> uint32_t {
    return bit_count(width, wrap) == 0 ? 0 : extend(value, bit_count(width, wrap), is_signed);
  };
  return lanewise(d.destination(), f, d.a(), d.only_b());
}

Action bmsk(Decoder& d) {
  const auto f = [wrap = d.bit(kWrapsCount)](uint32_t first, uint32_t width) -> uint32_t {
    return ((uint64_t{1} << bit_count(width, wrap)) - 1) << bit_count(first, wrap);
  };
  return lanewise(d.destination(), f, d.a(), d.only_b());
}

Action prmt(Decoder& d) {
  // Each mode but the first turns two bits into a whole selector: F4E, B4E, RC8, ECL, ECR and RC16.
  static constexpr uint16_t kSelectors[6][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                                {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                                {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const auto f = [mode = d.choice(kPermuteMode, 7)](uint32_t low, uint32_t selector, uint32_t high) {
    const uint64_t bytes = uint64_t{high} << 32 | low;
    if (mode != 0) selector = kSelectors[mode - 1][selector % 4];
    uint32_t result = 0;
    for (unsigned at = 0; at < 32; at += 8, selector >>= 4) {
      const uint8_t byte = bytes >> (selector % 8 * 8);
      const bool sign_only = (selector & 8) != 0;
      result |= (sign_only ? (byte >> 7) * 0xffU : byte) << at;
    }
    return result;
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c());
}

Action flo(Decoder& d) {
  d.expect(kPredicateOut, Predicate::kTrue);
  const auto f = [is_signed = d.bit(kSigned), as_shift = d.bit(kGivesShift)](uint32_t value) -> uint32_t {
    if (is_signed && value >> 31 != 0) value = ~value;
    if (value == 0) return ~0U;
    return as_shift ? std::countl_zero(value) : 31 - std::countl_zero(value);
  };
  return lanewise(d.destination(), f, d.only_b(Signs::kInteger));
}

Action popc(Decoder& d) {
  return lanewise(
      d.destination(), [](uint32_t value) -> uint32_t { return std::popcount(value); }, d.only_b(Signs::kInteger));
}

Action brev(Decoder& d) {
  const auto f = [](uint32_t value) {
    uint32_t reversed = 0;
    for (unsigned at = 0; at < 32; ++at) reversed = reversed << 1 | (value >> at & 1);
    return reversed;
  };
  return lanewise(d.destination(), f, d.only_b());
}

constexpr Opcode kBitOpcodes[] = {
    {0x012, "LOP3", lop3},
    {0x81c, "PLOP3", plop3},
    {0x01f, "PLOP3", plop3_of_signs},
    {0x019, "SHF", shf},
    {0x01a, "SGXT", sgxt},
    {0x01b, "BMSK", bmsk},
    {0x016, "PRMT", prmt},
    {0x100, "FLO", flo, Queue::kSpecialFunction},
    {0x109, "POPC", popc, Queue::kSpecialFunction},
    {0x101, "BREV", brev, Queue::kSpecialFunction},
    uniform(0x092, "ULOP3", lop3),
    uniform(0x89c, "UPLOP3", plop3),
    uniform(0x099, "USHF", shf),
    uniform(0x09a, "USGXT", sgxt),
    uniform(0x09b, "UBMSK", bmsk),
    uniform(0x096, "UPRMT", prmt),
    uniform(0x0bd, "UFLO", flo),
    uniform(0x0bf, "UPOPC", popc),
    uniform(0x0be, "UBREV", brev),
};

}  // namespace

std::span<const Opcode> bit_opcodes() { return kBitOpcodes; }

}  // namespace warpstop::simulator
