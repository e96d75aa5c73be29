#pragma once

#include "runtime/simulator/lanes.h"

namespace warpstop::simulator {

/// Everything that the hardware leaves open comes from here, so that a seed replays a run.
class Chance {
 public:
  explicit Chance(uint64_t seed);

  uint64_t below(uint64_t limit) { return next() % limit; }
  unsigned lane_of(LaneMask lanes);
  void fill_with_garbage(std::span<std::byte> bytes);

 private:
  uint64_t next();

  uint64_t state_;
  Bytes garbage_;  // copying from a pool is many times faster than generating
};

}  // namespace warpstop::simulator
