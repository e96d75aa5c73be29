#pragma once

#include "runtime/expression/operand.h"
#include "runtime/expression/spaces.h"
#include "runtime/symbols/unwind.h"

namespace warpstop::expression {

/// One frame of one saved thread, in which terms and operands have values.
struct ThreadView {
  Spaces& spaces;
  ThreadId thread;
  const symbols::FrameRegisters& registers;

  /// Throws UnavailableValue, or another Error for a bad address or a division by zero.
  uint64_t compute(const Term& term) const;
  /// The same, but a value that is unavailable is a result.
  Value fetch(const Operand& operand) const;
  /// `value` has the operand's type. Throws an Error if the operand is not a place that can be changed.
  void store(const Operand& place, const Value& value) const;
};

}  // namespace warpstop::expression
