#pragma once

#include <span>

#include "runtime/simulator/instructions/float_format.h"

namespace warpstop::simulator {

/// How a tensor core sums products of floats, which is not as IEEE 754 would. The exact products and the accumulator
/// are aligned to the largest of their exponents and truncated, then added at once, and the sum is rounded.
class TensorCore {
 public:
  /// A number, and the exponent by which it is aligned.
  struct Term {
    double value;
    int exponent;
  };

  /// `factors` is kSingle for tf32.
  TensorCore(unsigned sm, FloatFormat factors, FloatFormat accumulator);

  Term factor(uint64_t bits) const;
  /// The bits of `a[0] * b[0] + a[1] * b[1] + ... + c`.
  uint64_t dot(std::span<const Term> a, std::span<const Term> b, uint64_t c) const;

 private:
  uint64_t fused_sum(std::span<const Term> a, std::span<const Term> b, Term c) const;

  FloatFormat factors_, accumulator_;
  int kept_bits_;       // after the binary point of the largest term
  int least_exponent_;  // terms are never aligned to a lower one
  size_t products_per_sum_;
};

}  // namespace warpstop::simulator
