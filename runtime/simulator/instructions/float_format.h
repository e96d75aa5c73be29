#pragma once

#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace warpstop::simulator {

/// In the order of their encoding.
enum class Rounding : uint8_t { kNearest, kDown, kUp, kTowardZero };

/// A binary floating-point format. Its values travel as bits, in the low end of a word.
struct FloatFormat {
  unsigned exponent_bits, fraction_bits;

  constexpr unsigned width() const { return 1 + exponent_bits + fraction_bits; }
  constexpr uint64_t sign() const { return uint64_t{1} << (width() - 1); }
  constexpr uint64_t infinity() const { return sign() - (uint64_t{1} << fraction_bits); }
  constexpr uint64_t quiet_bit() const { return uint64_t{1} << (fraction_bits - 1); }
  /// What the GPU gives for every invalid result, in the formats narrower than a double.
  constexpr uint64_t canonical_nan() const { return sign() - 1; }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr bool is_nan(uint64_t bits) const { return (bits & (sign() - 1)) > infinity(); }
  /// Turns a denormal into zero.
  constexpr uint64_t flush(uint64_t bits) const { return (bits & infinity()) == 0 ? bits & sign() : bits; }

  /// Exact. Bits above the format's width are ignored.
  double decode(uint64_t bits) const;
  /// A NaN becomes the canonical one.
  uint64_t encode(double value, Rounding rounding = Rounding::kNearest) const;
  /// Rounds `magnitude` times two to the `exponent`.
  uint64_t encode(bool negative, uint64_t magnitude, int exponent, Rounding rounding) const;
};

constexpr FloatFormat kHalf{5, 10}, kBrainHalf{8, 7}, kSingle{8, 23}, kDouble{11, 52};

inline float as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline double as_double(uint64_t bits) { return std::bit_cast<double>(bits); }

inline uint32_t single_result(float value) {
  return std::isnan(value) ? kSingle.canonical_nan() : std::bit_cast<uint32_t>(value);
}

/// Doubles keep a NaN's payload: that of the first of `operands` that is one.
uint64_t double_result(double value, std::initializer_list<uint64_t> operands);

/// A sum that rounds to any narrower format as the exact sum would.
double add_for_narrowing(double a, double b);

/// `f(a, b, c)` in a rounding mode.
/// The volatile copies keep the compiler from moving the arithmetic out from between the changes of mode.
template <typename T, typename F>
T rounded(Rounding rounding, F f, T a, T b, T c) {
  if (rounding == Rounding::kNearest) return f(a, b, c);
  const volatile T x = a, y = b, z = c;
  std::fesetround(rounding == Rounding::kDown ? FE_DOWNWARD : rounding == Rounding::kUp ? FE_UPWARD : FE_TOWARDZERO);
  const volatile T result = f(x, y, z);
  std::fesetround(FE_TONEAREST);
  return result;
}

double round_to_integer(double value, Rounding rounding);

/// Clamps to [0, 1], and turns NaN into 0.
inline double saturate(double value) { return value > 0 ? std::fmin(value, 1) : 0; }

/// Whether a minimum or a maximum is its first operand. A number beats a NaN, and -0 is less than +0.
bool first_is_extreme(double a, double b, bool minimum);

}  // namespace warpstop::simulator
