#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/commands/latest_launches.h"
#include "runtime/commands/output.h"
#include "support/grid.h"

namespace warpstop::commands {

/// Counts every launch of a program, debugged or not, for `info launches`. Any thread may use it.
class LaunchTally {
 public:
  static constexpr int kSimulator = -1;
  /// Of one kernel. Launches in further shapes are counted together, so that memory does not grow with them.
  static constexpr size_t kMostShapes = 8;

  void count(std::string_view symbol, int device, const LaunchShape& shape);
  /// A launch that was counted did not go to its device. It is listed apart, with the remark.
  void withdraw(std::string_view symbol, int device, const LaunchShape& shape, std::string_view remark);
  /// Counts a launch of a whole graph, whose kernels the driver starts unseen.
  void count_graph() { ++graphs_; }
  /// Records why launches may be missing, so that nobody is told that none ran when that is not known.
  void doubt(std::string reason);
  /// Adds the data of another process's report().
  void merge(const Json& report);
  void clear();

  /// The result of `info launches`.
  Output report() const;
  /// An "exited" event with that result in its data and, if the summary is wanted, before its text.
  Event added_to(Event exited) const;

  std::atomic<bool> summary_at_exit = false;
  LatestLaunches latest;  ///< count() adds to it

 private:
  struct Row {
    int device = 0;
    Dim3 grid, block;  ///< all 0 in the row of further shapes
    std::string remark;
    int64_t launches = 0;
  };
  void add(std::string_view symbol, Row row);

  mutable std::mutex mutex_;
  std::map<std::string, std::vector<Row>, std::less<>> kernels_;
  std::atomic<uint64_t> graphs_ = 0;
  std::string doubt_;
};

}  // namespace warpstop::commands
