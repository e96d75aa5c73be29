#pragma once

#include <optional>

#include "instrumentation/sass/instruction.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::symbols {

using sass::kInstructionSize;

/// What an instruction does, as far as that bears on where a line begins and when a variable has its value.
struct Behaviour {
  /// How closely an instruction marks the moment at which its line runs. The optimizer moves the lighter ones far.
  enum class Weight : uint8_t { kSetUp, kArithmetic, kEffect };

  Weight weight = Weight::kArithmetic;
  unsigned operation = 0;  ///< equal in instructions of one kind
  std::optional<Guard> guard;

  bool is_call = false;
  bool is_jump = false;  ///< a branch, a return or an exit
  bool is_indirect_branch = false;
  bool falls_through = true;
  std::optional<uint32_t> target;  ///< of a direct branch: an offset in the same section

  bool compares = false;
  bool yields = false;  ///< a YIELD, which ptxas puts at the top of a loop that may wait
  bool stores_local = false;
  /// The first register that it may change. A move of a register to itself changes none.
  std::optional<uint32_t> overwrites;
  unsigned overwritten_count = 1;
  unsigned kept_bytes = 0;  ///< a mask of those of that register that stay as they are
};

/// Throws an Error if the address is outside the code.
Behaviour behaviour_at(const cubin::Cubin& cubin, CodeAddress address);

}  // namespace warpstop::symbols
