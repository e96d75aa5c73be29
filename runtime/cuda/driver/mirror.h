#pragma once

// What the host and the kernels of helpers.cu that work on checkpoints share.

#include <cstdint>

namespace warpstop::driver {

/// A piece of memory and its copy, for one block to work on. The two are aligned alike, to 16 bytes.
struct Mirror {
  static constexpr uint64_t kMostBytes = 128 << 10;

  uint64_t memory, copy, size;
};

struct MirrorDifferences {
  unsigned long long first = ~0ULL;  ///< the mirror's index times kMostBytes, plus the offset in it
  unsigned long long bytes = 0;
};

}  // namespace warpstop::driver
