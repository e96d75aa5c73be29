#pragma once

#include <cupti.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/cuda/intercept/graph.h"

namespace warpstop::intercept {

/// The program's executable graphs, followed through the driver calls that make and change them.
class Graphs {
 public:
  static std::span<const CUpti_CallbackId> calls();

  /// Each takes any driver call: as it begins, and once it has succeeded.
  void note_entry(CUpti_CallbackId call, const CUpti_CallbackData& data);
  void note_success(CUpti_CallbackId call, const CUpti_CallbackData& data);

  /// Null if it is not known.
  std::shared_ptr<const Graph> find(CUgraphExec executable);
  /// Whether the program has made a graph that kernels can launch. Any kernel of any graph might be one of those.
  bool has_device_graphs() const { return has_device_graphs_; }
  /// Whether any of its graphs has allocated or freed memory, or could.
  bool has_memory_nodes() const { return has_memory_nodes_; }

 private:
  void add(CUgraphExec executable, CUgraph graph);
  void note_change(CUpti_CallbackId call, const CUpti_CallbackData& data);

  std::mutex mutex_;  ///< for the map. As in the driver, a graph is for one thread at a time
  std::map<CUgraphExec, std::shared_ptr<Graph>> graphs_;
  std::atomic<bool> has_device_graphs_ = false, has_memory_nodes_ = false;
};

}  // namespace warpstop::intercept
