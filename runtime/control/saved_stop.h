#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/control/reports.h"
#include "runtime/preempt/execution.h"

namespace warpstop::control {

/// Where a launch that comes from a snapshot begins.
struct SavedStop {
  std::shared_ptr<const state::Stop> stop;  ///< null if it begins at the kernel's first instruction
  preempt::Options options;                 ///< with the addresses that its threads hold
  ThreadId focus;
  size_t frame = 0;
  StopReport report{StopReport::Reason::kSnapshot};  ///< why it had stopped
  bool waits = true;                                 ///< it is shown as a stop, instead of going on at once
  /// The text of a source file, by the path that the compiler recorded.
  std::function<std::optional<std::string>(const std::string& path)> source;
  std::vector<std::string> changed_sources;  ///< the paths whose text is newer than the code
};

}  // namespace warpstop::control
