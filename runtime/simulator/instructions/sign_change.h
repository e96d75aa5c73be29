#pragma once

#include <utility>

#include "runtime/simulator/instruction.h"
#include "runtime/simulator/instructions/float_format.h"

namespace warpstop::simulator {

/// A sign modifier, to be applied after the operand has been read: some results show the bits from before it.
struct SignChange {
  /// Takes the modifier out of `source`.
  explicit SignChange(Source& source) : keep(std::exchange(source.keep, ~0U)), flip(std::exchange(source.flip, 0)) {}

  uint32_t operator()(uint32_t bits) const { return (bits & keep) ^ flip; }
  double of_double(uint64_t bits) const { return as_double(uint64_t{(*this)(bits >> 32)} << 32 | (bits & ~0U)); }

  uint32_t keep, flip;
};

}  // namespace warpstop::simulator
