// The widths and limits are those that "MMA-Sim" (Xie et al.) and "Accurate models of NVIDIA tensor cores" (Khattak and
// Mikaitis) report. Only sm_90's have been compared with a GPU, which is also where the sign of a zero comes from.

#include "runtime/simulator/instructions/tensor_core.h"

#include <algorithm>

namespace warpstop::simulator {
namespace {

constexpr int kExponentOfZero = -1000;  // low enough that no product with zero takes part in the alignment

TensorCore::Term term_of(FloatFormat format, uint64_t bits) {
  const double value = format.decode(bits);
  const int field = static_cast<int>((bits & format.infinity()) >> format.fraction_bits);
  return {value, value == 0 ? kExponentOfZero : std::max(field, 1) - format.bias()};
}

double power_of_two(int exponent) {
  return as_double(static_cast<uint64_t>(exponent + kDouble.bias()) << kDouble.fraction_bits);
}

}  // namespace

TensorCore::TensorCore(unsigned sm, FloatFormat factors, FloatFormat accumulator)
    : factors_(factors),
      accumulator_(accumulator),
      kept_bits_(sm >= 90 ? 25 : 24),
      least_exponent_(1 - accumulator.bias() - (sm >= 90 ? 7 : 6)),
      products_per_sum_((sm >= 90 ? 256 : 128) / factors.width()) {}

TensorCore::Term TensorCore::factor(uint64_t bits) const {
  constexpr uint64_t kBitsOfTf32 = 0xffffe000;
  return term_of(factors_, factors_.width() == kSingle.width() ? bits & kBitsOfTf32 : bits);
}

uint64_t TensorCore::dot(std::span<const Term> a, std::span<const Term> b, uint64_t c) const {
  for (size_t first = 0; first < a.size(); first += products_per_sum_) {
    const size_t count = std::min(products_per_sum_, a.size() - first);
    c = fused_sum(a.subspan(first, count), b.subspan(first, count), term_of(accumulator_, c));
  }
  return c;
}

uint64_t TensorCore::fused_sum(std::span<const Term> a, std::span<const Term> b, Term c) const {
  // A double holds any product exactly, so this sum is finite unless a term is not.
  double plain_sum = c.value;
  int exponent = std::max(c.exponent, least_exponent_);
  for (size_t k = 0; k < a.size(); ++k) {
    plain_sum += a[k].value * b[k].value;
    exponent = std::max(exponent, a[k].exponent + b[k].exponent);
  }
  if (!std::isfinite(plain_sum)) return accumulator_.encode(plain_sum);

  const double scale = power_of_two(kept_bits_ - exponent);
  auto units = static_cast<int64_t>(c.value * scale);
  for (size_t k = 0; k < a.size(); ++k) units += static_cast<int64_t>(a[k].value * b[k].value * scale);
  const double sum = static_cast<double>(units) * power_of_two(exponent - kept_bits_);

  // Floats are truncated, yet overflow to infinity.
  const bool truncates = accumulator_.width() == kSingle.width() && std::abs(sum) < power_of_two(kSingle.bias() + 1);
  const uint64_t bits = accumulator_.encode(sum, truncates ? Rounding::kTowardZero : Rounding::kNearest);
  return bits == accumulator_.sign() ? 0 : bits;  // a zero is never negative
}

}  // namespace warpstop::simulator
