#pragma once

// How compiled code waits for an mbarrier, and what the mbarrier's eight bytes mean.

#include <optional>
#include <span>

#include "instrumentation/sass/accesses.h"

namespace warpstop::sass {

/// A loop that does nothing but test one mbarrier, until a phase is over.
struct MbarrierWait {
  /// In shared memory, by registers that are the same all through the loop. None if the loop computes it.
  std::optional<Access> address;
  /// The top bit of this register is the parity of that phase. None if the loop computes it.
  std::optional<Reg> parity;
};
/// None for any other loop. Before sm_90 the test is an ordinary load, so mbarrier_state() must bear it out.
std::optional<MbarrierWait> mbarrier_wait(const Architecture& architecture, std::span<const Instruction> loop);

struct MbarrierState {
  uint32_t expected_arrivals = 0, missing_arrivals = 0;
  int32_t missing_bytes = 0;  ///< negative if they came before they were announced
  unsigned parity = 0;
};
/// None if no initialized mbarrier has these bits.
std::optional<MbarrierState> mbarrier_state(const Architecture& architecture, uint64_t bits);

}  // namespace warpstop::sass
