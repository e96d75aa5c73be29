#include "runtime/simulator/instructions/float_format.h"

#include <algorithm>

namespace warpstop::simulator {
namespace {

/// A finite value's magnitude, as an integer times a power of two.
struct Scaled {
  uint64_t integer;
  int exponent;
};

Scaled scaled(FloatFormat format, uint64_t bits) {
  const uint64_t one = uint64_t{1} << format.fraction_bits;
  const int field = static_cast<int>((bits & format.infinity()) >> format.fraction_bits);
  return {(bits & (one - 1)) | (field != 0 ? one : 0),
          std::max(field, 1) - format.bias() - static_cast<int>(format.fraction_bits)};
}

bool rounds_away(Rounding rounding, bool negative) { return rounding == (negative ? Rounding::kDown : Rounding::kUp); }

uint64_t shift_and_round(uint64_t value, int shift, Rounding rounding, bool negative) {
  if (shift <= 0) return value << -shift;
  const uint64_t kept = shift < 64 ? value >> shift : 0, lost = shift < 64 ? value - (kept << shift) : value;
  if (rounding != Rounding::kNearest) return kept + (lost != 0 && rounds_away(rounding, negative));
  if (shift > 64) return 0;
  const uint64_t half = uint64_t{1} << (shift - 1);
  return kept + (lost > half || (lost == half && kept % 2 != 0));
}

}  // namespace

double FloatFormat::decode(uint64_t bits) const {
  if (width() == kDouble.width()) return as_double(bits);
  if (exponent_bits == kSingle.exponent_bits) return as_float(bits << (kSingle.width() - width()));
  const auto [integer, exponent] = scaled(*this, bits);
  const double power = as_double(static_cast<uint64_t>(exponent + kDouble.bias()) << kDouble.fraction_bits);
  const double magnitude = is_nan(bits)                        ? NAN
                           : (bits & infinity()) == infinity() ? INFINITY
                                                               : static_cast<double>(integer) * power;
  return (bits & sign()) != 0 ? -magnitude : magnitude;
}

uint64_t FloatFormat::encode(double value, Rounding rounding) const {
  if (std::isnan(value)) return canonical_nan();
  if (std::isinf(value)) return infinity() | (value < 0 ? sign() : 0);
  const auto [integer, exponent] = scaled(kDouble, std::bit_cast<uint64_t>(value));
  return encode(std::signbit(value), integer, exponent, rounding);
}

uint64_t FloatFormat::encode(bool negative, uint64_t magnitude, int exponent, Rounding rounding) const {
  const uint64_t sign_bit = negative ? sign() : 0;
  if (magnitude == 0) return sign_bit;
  const int leading = std::max(exponent + static_cast<int>(std::bit_width(magnitude)) - 1, 1 - bias());
  const uint64_t significand =
      shift_and_round(magnitude, leading - static_cast<int>(fraction_bits) - exponent, rounding, negative);
  // The significand's leading one, and any carry out of it, add themselves to the exponent field.
  const uint64_t bits = (static_cast<uint64_t>(leading + bias() - 1) << fraction_bits) + significand;
  if (bits < infinity()) return sign_bit | bits;
  return sign_bit | (rounding == Rounding::kNearest || rounds_away(rounding, negative) ? infinity() : infinity() - 1);
}

uint64_t double_result(double value, std::initializer_list<uint64_t> operands) {
  if (!std::isnan(value)) return std::bit_cast<uint64_t>(value);
  for (const uint64_t operand : operands) {
    if (kDouble.is_nan(operand)) return operand | kDouble.quiet_bit();
  }
  return kDouble.sign() | kDouble.infinity() | kDouble.quiet_bit();
}

// Rounds to odd: an inexact sum is moved off any value that could be a tie in a narrower format.
double add_for_narrowing(double a, double b) {
  const double sum = a + b, part_of_b = sum - a;
  const double error = (a - (sum - part_of_b)) + (b - part_of_b);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<uint64_t>(sum) % 2 != 0) return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kNearest: return std::nearbyint(value);
    case Rounding::kDown: return std::floor(value);
    case Rounding::kUp: return std::ceil(value);
    default: return std::trunc(value);
  }
}

bool first_is_extreme(double a, double b, bool minimum) {
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(a);
  return (a == b ? std::signbit(a) : a < b) == minimum;
}

}  // namespace warpstop::simulator
