#pragma once

// Seeded operands for the kernels of semantics/matrix.cu. Each warp's are of one style, aimed at one part of the rules.

#include <algorithm>
#include <compare>
#include <cstdint>
#include <random>
#include <vector>

namespace warpstop::test::matrix {

/// An integer if it has no exponent.
struct Format {
  int width, exponent_bits;

  int fraction_bits() const { return width - 1 - exponent_bits; }
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  auto operator<=>(const Format&) const = default;
};
constexpr Format kByte{8, 0}, kWord{32, 0}, kHalf{16, 5}, kBrainHalf{16, 8}, kSingle{32, 8}, kDouble{64, 11};

constexpr size_t kTile = 256;  ///< 64-bit words
/// The first warps get small whole numbers, whose products are the same however a card rounds.
constexpr size_t kExactWarps = 2;

/// Where the sums lie among the accumulator's values.
enum class Range : uint8_t { kOne, kOrdinary, kUnderflow, kOverflow, kAnywhere };
struct Style {
  Range range;
  int spread;         ///< of exponents, either way
  int fraction_bits;  ///< the others are zero, which makes ties and cancellation common
  int zeros;          ///< in 64
  int specials;       ///< infinities, NaNs and subnormals, in 64
  bool positive = false;
};
constexpr Style kExact{Range::kOne, 0, 1, 8, 0};
constexpr Style kStyles[] = {
    {Range::kOrdinary, 1, 52, 0, 0},   {Range::kOrdinary, 6, 52, 4, 0},       {Range::kOrdinary, 12, 1, 16, 0},
    {Range::kOrdinary, 0, 0, 32, 0},   {Range::kOrdinary, 0, 52, 0, 0, true}, {Range::kOrdinary, 3, 52, 8, 3},
    {Range::kOrdinary, 3, 2, 40, 16},  {Range::kOrdinary, 8, 52, 62, 0},      {Range::kUnderflow, 2, 52, 8, 0},
    {Range::kUnderflow, 8, 52, 40, 0}, {Range::kUnderflow, 4, 1, 48, 0},      {Range::kOverflow, 1, 52, 24, 0},
    {Range::kOverflow, 3, 3, 32, 1},   {Range::kAnywhere, 20, 52, 40, 0},     {Range::kAnywhere, 200, 52, 32, 1},
};

class Operands {
 public:
  Operands(Format factors, Format accumulator) : factors_(factors), accumulator_(accumulator) {}

  /// The tiles A, B and C of each warp in turn.
  std::vector<uint64_t> for_warps(size_t warps) {
    std::vector<uint64_t> words;
    for (size_t warp = 0; warp < warps; ++warp) {
      const Style style = warp < kExactWarps ? kExact : kStyles[warp % std::size(kStyles)];
      const int sum = exponent_of_sum(style.range), a = sum / 2 + between(-4, 4);
      add_tile(words, factors_, style, a);
      add_tile(words, factors_, style, sum - a);
      add_tile(words, accumulator_, style, sum + (style.spread == 0 ? 0 : between(-12, 12)));
    }
    return words;
  }

 private:
  int between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }
  uint64_t bits(int count) { return count == 0 ? 0 : random_() >> (64 - count); }

  int exponent_of_sum(Range range) {
    if (factors_.exponent_bits == 0) return 0;
    const int most = std::min(accumulator_.bias(), 2 * factors_.bias());
    switch (range) {
      case Range::kOne: return 0;
      case Range::kOrdinary: return between(-6, 6);
      case Range::kUnderflow: return between(-most - accumulator_.fraction_bits() - 4, -most + 2);
      case Range::kOverflow: return between(most - 3, most + 1);
      default: return between(-2 * factors_.bias(), 2 * factors_.bias());
    }
  }

  uint64_t floating(Format format, const Style& style, int exponent) {
    const int fraction_bits = format.fraction_bits(), infinite = 2 * format.bias() + 1;
    const uint64_t sign = style.positive ? 0 : bits(1) << (format.width - 1), one = uint64_t{1} << fraction_bits;
    const int kind = between(0, 63);
    if (kind < style.zeros) return sign;
    if (kind < style.zeros + style.specials) {
      const uint64_t field = bits(1) * infinite;
      return sign | field * one | (bits(1) == 0 ? 0 : bits(between(1, fraction_bits)));
    }
    const int kept = std::min(style.fraction_bits, fraction_bits);
    const uint64_t fraction = bits(kept) << (fraction_bits - kept);
    const int field = std::min(exponent + format.bias() + between(-style.spread, style.spread), infinite - 1);
    return sign | (field > 0 ? field * one | fraction : (one | fraction) >> std::min(1 - field, 63));
  }

  // Accumulators lie near the limits, where a sum may saturate part of the way and come back.
  uint64_t integer(Format format, const Style& style) {
    if (format.width == kByte.width || style.range == Range::kAnywhere) return bits(format.width);
    const auto offset = static_cast<uint32_t>(between(-60000, 60000));
    return style.range == Range::kOne ? offset : offset + 0x80000000;
  }

  void add_tile(std::vector<uint64_t>& words, Format format, const Style& style, int exponent) {
    if (style.range == Range::kOne) exponent = 1;
    for (size_t i = 0; i < kTile; ++i) {
      uint64_t& word = words.emplace_back();
      for (int at = 0; at < 64; at += format.width) {
        word |= (format.exponent_bits == 0 ? integer(format, style) : floating(format, style, exponent)) << at;
      }
    }
  }

  Format factors_, accumulator_;
  std::mt19937_64 random_{1};
};

}  // namespace warpstop::test::matrix
