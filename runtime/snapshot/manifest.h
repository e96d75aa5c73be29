#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/grid.h"

namespace warpstop::snapshot {

/// Device memory is stored in pieces of this size, counted from the start of each region.
constexpr uint64_t kChunkSize = 4 << 20;

/// A run of device memory.
struct Region {
  enum class Kind : uint8_t {
    kAllocation,  ///< the program's
    kVariables,   ///< of the module
    kDebugger,    ///< the debugger's, which threads may point into
  };

  uint64_t start = 0, size = 0;
  Kind kind = Kind::kAllocation;
  bool left_out = false;  ///< the file does not have its contents

  uint64_t end() const { return start + size; }
  bool operator==(const Region&) const = default;
};

/// Where a variable or a function of the module was.
struct Placement {
  std::string symbol;
  uint64_t address = 0, size = 0;

  bool operator==(const Placement&) const = default;
};

/// What a snapshot knows of its launch, beyond the Stop.
struct Manifest {
  std::string program;  ///< that made the launch
  std::string device;   ///< its name
  bool simulated = false;
  uint32_t stack_limit = 0;
  uint64_t parameter_copy = 0;  ///< what pointers to `__grid_constant__` parameters point into
  uint64_t grid_workspace = 0;  ///< where the blocks of a cooperative launch meet

  bool at_entry = false;  ///< no thread is past the kernel's prologue, so the launch can also start afresh
  ThreadId focus;
  uint32_t frame = 0;

  std::vector<Region> regions;  ///< in address order; none is empty, and none overlaps another
  std::vector<Placement> variables, functions;
  std::vector<std::string> sources;  ///< the files whose text is stored, by the paths that the compiler recorded

  bool operator==(const Manifest&) const = default;
};

}  // namespace warpstop::snapshot
