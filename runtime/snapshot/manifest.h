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

/// Another place that has a part in a finding, as api::Related has it.
struct RelatedPlace {
  std::string role, pc, function, file, path;
  uint32_t line = 0;  ///< 0 for none
  bool has_thread = false;
  Dim3 block, thread;

  bool operator==(const RelatedPlace&) const = default;
};

/// The threads that had stopped for one breakpoint, and what a catchpoint had found. The members are those of
/// debugger::BreakpointHit and debugger::Finding.
struct Hit {
  uint32_t number = 0;
  bool temporary = false;
  uint64_t threads = 0;
  ThreadId thread;
  uint32_t frame = 0;
  std::string error;
  std::vector<ThreadId> caught;

  std::string kind;  ///< "memory", "watch" and so on. Empty for a plain breakpoint, which has none of the rest
  std::string message, advice;
  uint32_t finding_frame = 0, section = 0, offset = 0, inline_level = 0;
  std::string access, space;  ///< empty if it is about no access
  uint64_t address = 0;
  uint32_t size = 0;
  uint64_t nearest_start = 0, nearest_size = 0;  ///< both 0 for none
  std::vector<std::string> operands;
  std::string expression;
  bool has_element = false;
  uint64_t element = 0;
  std::string old_value, new_value;
  std::vector<RelatedPlace> related;

  bool operator==(const Hit&) const = default;
};

/// A frame of the thread that made a launch, as host::Frame has it.
struct HostFrame {
  std::string function, path;
  uint32_t line = 0;
  std::string module;
  uint64_t offset = 0;

  bool operator==(const HostFrame&) const = default;
};

struct Tensor {
  uint64_t start = 0, size = 0;
  std::vector<HostFrame> made;  ///< the user's own frame, if that is known

  bool operator==(const Tensor&) const = default;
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
  std::vector<std::string> changed_sources;  ///< those of them that had changed since they were compiled

  // Why it had stopped.
  std::vector<Hit> hits;
  bool interrupted = false;

  std::vector<HostFrame> host_frames;  ///< innermost first
  std::vector<Tensor> tensors;         ///< that its parameters point into; in address order, and apart

  bool operator==(const Manifest&) const = default;
};

}  // namespace warpstop::snapshot
