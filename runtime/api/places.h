// Threads, kernels and places in the code, as requests name them and results describe them.
#pragma once

#include "runtime/api/reflection.h"
#include "support/grid.h"

namespace warpstop::api {

struct Thread {
  Dim3 block, thread;
  bool operator==(const Thread&) const = default;
  WARPSTOP_MEMBERS(block, thread)
};

/// Where a request looks in the stop that is in focus. Naming a thread or a frame does not move the focus.
struct Scope {
  std::optional<Thread> thread;  ///< none for the thread in focus
  std::optional<size_t> frame;   ///< its level; none for the selected frame, or for level 0 of a thread that is named
  WARPSTOP_MEMBERS(thread, frame)
};

struct Kernel {
  std::string name, symbol;
  Dim3 grid, block;
  std::optional<uint64_t> number;  ///< of a debugged launch
  WARPSTOP_MEMBERS(name, symbol, grid, block, number)
};

struct Place {
  std::string pc, function;  ///< `scale+0x40` and `scale`
  Text file, path;           ///< these need a line table. `file` is the base name
  std::optional<uint32_t> line;
  bool operator==(const Place&) const = default;
  WARPSTOP_MEMBERS(pc, function, file, path, line)
};

WARPSTOP_ENUM(LocationKind, '-',
              kFunction,  // the body of `name`, perhaps `FILE:NAME`, or of each kernel that it fits as a pattern
              kOffset,    // `number` bytes into the function `name`
              kLine,      // line `number` of the file `name`; with no name, of the current file
              kRelative,  // `number` lines on from the selected frame's
              kHere,      // the selected frame's instruction
              kRegex)     // the body of each function that `name` fits, which is `REGEX` or `FILE:REGEX`

/// A place in the code as a user names it, in whatever module has it.
struct Location {
  LocationKind kind = LocationKind::kFunction;
  std::string name;
  int64_t number = 0;

  std::string text() const;
  bool operator==(const Location&) const = default;
  WARPSTOP_MEMBERS(kind, name, number)
};

/// A place's line, or its instruction if it has no line.
Location location_of(const Place& place);

/// Whether a location's text is a pattern. A star does not make it one where C++ has stars, in `f<int*>`, `f(int*)` and
/// `operator*`, nor as the first character alone, where it means a function's first instruction.
bool is_kernel_pattern(std::string_view text);

/// Parts `FILE:NAME` at a colon that is not one of those in `::` or `[[:digit:]]`. The file is empty if there is none.
std::pair<std::string_view, std::string_view> split_file(std::string_view text);

/// The result of a request that has nothing to tell.
struct Done {
  WARPSTOP_MEMBERS()
};

}  // namespace warpstop::api
