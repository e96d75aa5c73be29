#pragma once

#include <map>

#include "runtime/simulator/lanes.h"

namespace warpstop::simulator {

/// A block's mbarriers, from sm_90 on. Each is 64 bits of shared memory, but works in a cache that loads and stores do
/// not see. Here nothing leaves that cache unasked. Offsets must be aligned, and inside the block's memory.
class Mbarriers {
 public:
  struct Change {
    uint32_t arrivals = 0;
    int64_t awaited_bytes = 0;  ///< negative once they have come
    bool drops_out = false;     ///< later phases expect that many fewer arrivals
  };

  explicit Mbarriers(std::span<std::byte> shared) : shared_(shared) {}

  /// The top bit is the parity of the current phase.
  uint64_t& state(uint32_t offset);
  /// Returns the state from before. Throws an Error where the hardware faults.
  uint64_t apply(uint32_t offset, const Change& change);

  /// These take one barrier, or all.
  void write_back(std::optional<uint32_t> offset);
  void invalidate(std::optional<uint32_t> offset);

 private:
  std::span<std::byte> shared_;
  std::map<uint32_t, uint64_t> cached_;
};

/// The mbarriers of sm_80 to sm_89 are plain memory, which compiled code also changes with ordinary atomics.
uint64_t after_plain_arrival(uint64_t state);

}  // namespace warpstop::simulator
