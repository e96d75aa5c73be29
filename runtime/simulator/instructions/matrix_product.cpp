// A warp's matrix products, D = A * B + C, where A is m by k and B is k by 8.

#include <algorithm>
#include <numeric>

#include "runtime/simulator/instructions/fragment.h"
#include "runtime/simulator/instructions/sign_change.h"
#include "runtime/simulator/instructions/tensor_core.h"

namespace warpstop::simulator {
namespace {

struct ProductShape {
  unsigned m, k;
};

/// The four operands of a product.
struct ProductOperands {
  ProductOperands(Decoder& d, ProductShape shape, unsigned factor_width, unsigned accumulator_width,
                  Signs factor_signs = Signs::kNone, Signs accumulator_signs = Signs::kNone)
      : layout_a(FragmentLayout::of_factor(shape.m, shape.k, factor_width)),
        layout_b(FragmentLayout::of_factor(8, shape.k, factor_width)),
        layout_c(FragmentLayout::of_accumulator(shape.m, accumulator_width)),
        a(d.a(factor_signs, layout_a.registers())),
        b(d.b(factor_signs, layout_b.registers())),
        c(d.c(accumulator_signs, layout_c.registers())),
        to(d.destination(layout_c.registers())) {}

  FragmentLayout layout_a, layout_b, layout_c;
  Source a, b, c;
  Destination to;
};

template <typename Convert>
auto read_factors(const Warp& warp, const FragmentLayout& layout, Source first, Convert convert) {
  const FragmentLayout::Elements elements = layout.read(warp, first);
  std::array<decltype(convert(0)), std::tuple_size_v<FragmentLayout::Elements>> factors;
  std::transform(elements.begin(), elements.begin() + layout.size(), factors.begin(), convert);
  return factors;
}

/// `dot` gives an element of D from a row of A and a column of B, both converted, and from the bits of C's element.
template <typename Convert, typename Dot>
Action matrix_product(const ProductOperands& operands, Convert convert_a, Convert convert_b, Dot dot) {
  return [=](Warp& warp) {
    require_whole_warp(warp);
    const auto a = read_factors(warp, operands.layout_a, operands.a, convert_a);
    const auto b = read_factors(warp, operands.layout_b, operands.b, convert_b);
    FragmentLayout::Elements sums = operands.layout_c.read(warp, operands.c);
    const size_t n = operands.layout_c.columns, k = operands.layout_a.columns;
    for (size_t i = 0; i < operands.layout_c.size(); ++i) {
      sums[i] = dot(std::span(a).subspan(i / n * k, k), std::span(b).subspan(i % n * k, k), sums[i]);
    }
    operands.layout_c.write(warp, operands.to, sums);
  };
}

Action hmma(Decoder& d) {
  if (d.bit(kHmmaSparse)) throw Error("HMMA.SP");
  enum Type : uint8_t { kF16, kBf16, kTf32, kTypes };
  const uint32_t type = d.choice(kHmmaType, kTypes);
  const FloatFormat factors = std::array{kHalf, kBrainHalf, kSingle}[type];
  if (type != kF16) d.expect(kHmmaSingle, 1);
  const FloatFormat accumulator = d.bit(kHmmaSingle) ? kSingle : kHalf;
  // Each type has one shape besides 16x8x8.
  const unsigned k = type == kTf32 ? (d.bit(kHmmaShortK) ? 4 : 8) : (d.bit(kLongK) ? 16 : 8);
  const Signs signs = type == kTf32 ? Signs::kFloat : Signs::kNone;
  d.expect(kAbsoluteLow, 0);  // a factor can be negated, but no more

  const TensorCore core(d.sm(), factors, accumulator);
  const auto convert = [core](uint64_t bits) { return core.factor(bits); };
  return matrix_product({d, {16, k}, factors.width(), accumulator.width(), signs}, convert, convert,
                        [core](auto a, auto b, uint64_t c) { return core.dot(a, b, c); });
}

/// A factor of HMMA.884. Lanes 4q to 4q + 3, with the four that are 16 above them, work on a product of their own.
class QuadPairFactor {
 public:
  using Line = std::array<TensorCore::Term, 4>;

  QuadPairFactor(Source first, bool lanes_hold_lines)
      : registers_(Decoder::widen(first, Signs::kNone)), lanes_hold_lines_(lanes_hold_lines) {}

  /// A row of A, or a column of B, of the product that `lane` works on.
  Line line(const Warp& warp, const TensorCore& core, unsigned lane, unsigned index) const {
    const DoubleWords values = warp.read(registers_);
    const unsigned quad = (lane & 12) + index / 4 * 16, within = index % 4;
    Line terms;
    for (unsigned k = 0; k < terms.size(); ++k) {
      terms[k] = core.factor(lanes_hold_lines_ ? values[quad + within] >> 16 * k : values[quad + k] >> 16 * within);
    }
    return terms;
  }

 private:
  WideSource registers_;
  bool lanes_hold_lines_;
};

// Four products of 8x8x4 take two or four steps, and each step gives two registers of the result.
Action hmma_884(Decoder& d) {
  const bool single = d.bit(kHmmaSingle);
  d.expect(kHmmaSingleC, single);
  const FloatFormat format = single ? kSingle : kHalf;
  const unsigned step = d.choice(kHmmaStep, single ? 4 : 2), per_step = 64 / format.width();
  const QuadPairFactor a(d.a(Signs::kNone, 2), !d.bit(kAByColumns)), b(d.b(Signs::kNone, 2), d.bit(kBByColumns));
  const TensorCore core(d.sm(), kHalf, format);
  return [=, c = d.pair_at(kRc), to = d.destination(2)](Warp& warp) {
    require_whole_warp(warp);
    const DoubleWords addends = warp.read(c);
    DoubleWords sums{};
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      for (unsigned i = 0; i < per_step; ++i) {
        const unsigned nth = step * per_step + i, shift = i * format.width();
        const unsigned row = lane / 16 * 4 + (single ? (lane & 1) + (nth & 2) : lane % 4);
        const unsigned column = single ? (nth & 5) + (lane & 2) : nth;
        const uint64_t sum =
            core.dot(a.line(warp, core, lane, row), b.line(warp, core, lane, column), addends[lane] >> shift);
        sums[lane] |= sum << shift;
      }
    }
    warp.write(to, sums);
  };
}

ProductShape integer_shape(Decoder& d, unsigned width) {
  if (!d.bit(kImmaTall)) {
    d.expect(kImmaLongNibbles, width == 4);
    return {8, 128 / width};
  }
  if (width == 8) return {16, d.bit(kLongK) ? 32U : 16U};
  d.expect(kLongK, !d.bit(kImmaLongNibbles));
  return {16, d.bit(kImmaLongNibbles) ? 64U : 32U};
}

Action imma(Decoder& d) {
  if (d.bit(kImmaSparse)) throw Error("IMMA.SP");
  d.expect(kFactorLayouts, 2);  // A by rows, B by columns
  d.expect(kNibblesInB, d.bit(kNibblesInA));
  const unsigned width = d.bit(kNibblesInA) ? 4 : 8;
  const auto converter = [width](bool is_signed) {
    return [=](uint64_t bits) { return static_cast<int32_t>(extend(bits, width, is_signed)); };
  };
  const auto dot = [saturates = d.bit(kImmaSaturates)](auto a, auto b, uint64_t c) -> uint32_t {
    const int64_t sum = extend(c, 32, true) + std::inner_product(a.begin(), a.end(), b.begin(), 0);
    return saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
  };
  return matrix_product({d, integer_shape(d, width), width, 32}, converter(d.bit(kImmaSignedA)),
                        converter(d.bit(kImmaSignedB)), dot);
}

// 32 single bits are taken as one element.
Action bmma(Decoder& d) {
  constexpr ProductShape kShapes[] = {{8, 4}, {16, 4}, {16, 8}};
  d.expect(kFactorLayouts, 2);  // A by rows, B by columns
  d.expect(kBmmaPopc, 1);       // .POPC
  const auto dot = [is_and = d.bit(kBmmaAnd)](auto a, auto b, uint64_t c) -> uint32_t {
    for (size_t k = 0; k < a.size(); ++k) c += std::popcount(is_and ? a[k] & b[k] : a[k] ^ b[k]);
    return c;
  };
  const auto unchanged = [](uint64_t bits) { return bits; };
  return matrix_product({d, kShapes[d.choice(kBmmaShape, std::size(kShapes))], 32, 32}, unchanged, unchanged, dot);
}

// A chain of fused multiply-adds, in the order of k.
Action dmma(Decoder& d) {
  constexpr ProductShape kShapes[] = {{8, 4}, {16, 4}, {16, 8}, {16, 16}};
  const ProductShape shape = kShapes[d.choice(kDmmaShape, d.sm() == 90 ? std::size(kShapes) : 1)];
  ProductOperands operands(d, shape, 64, 64, Signs::kFloat, Signs::kFloat);
  const auto converter = [](Source& source) {
    return [change = SignChange(source)](uint64_t bits) {
      return kDouble.is_nan(bits) ? bits : std::bit_cast<uint64_t>(change.of_double(bits));
    };
  };
  const auto convert_a = converter(operands.a), convert_b = converter(operands.b), convert_c = converter(operands.c);
  const auto dot = [=, rounding = static_cast<Rounding>(d.bits(kRounding))](auto a, auto b, uint64_t c) {
    const auto fused = [](double x, double y, double z) { return std::fma(x, y, z); };
    c = convert_c(c);
    for (size_t k = 0; k < a.size(); ++k) {
      c = double_result(rounded(rounding, fused, as_double(a[k]), as_double(b[k]), as_double(c)), {b[k], c, a[k]});
    }
    return c;
  };
  return matrix_product(operands, convert_a, convert_b, dot);
}

constexpr Opcode kMatrixProductOpcodes[] = {
    {0x23c, "HMMA", hmma},
    row(0x236, "HMMA.884", hmma_884).on(75, 75),
    row(0x237, "IMMA", imma).on(75, 100),
    row(0x237, "IMMA", imma, Queue::kMatrix).on(103, 103),
    row(0x237, "IMMA", imma).on(120),
    row(0x23d, "BMMA", bmma).on(75, 90),
    row(0x23f, "DMMA", dmma, Queue::kMatrix).on(80),
};

}  // namespace

std::span<const Opcode> matrix_product_opcodes() { return kMatrixProductOpcodes; }

}  // namespace warpstop::simulator
