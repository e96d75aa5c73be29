#pragma once

#include <functional>

#include "runtime/debugger/launches/target.h"

namespace warpstop::debugger {

/// The memory that a stopped launch can reach: whatever a word points into, starting from its parameters, its threads
/// and `roots`. A pointer that is kept in another form, as an offset or in a texture, is not seen.
struct ReachSearch {
  Target& target;
  std::vector<device::Range> roots;
  std::vector<device::Range> candidates;  ///< in order, and apart
  /// Called before each piece of memory is read. It may throw.
  std::function<void()> on_read;

  /// For each candidate, whether it can be reached.
  std::vector<bool> run() const;
};

}  // namespace warpstop::debugger
