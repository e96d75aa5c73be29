#pragma once

// Puts the debugger's nodes around a graph's kernels. All that calls the driver throws an Error if it fails.

#include <array>
#include <map>

#include "runtime/cuda/intercept/graph_plan.h"
#include "runtime/cuda/intercept/graph_topology.h"

namespace warpstop::intercept {

/// What the debugger wants in one launch of a graph.
struct GraphChanges {
  struct Node {
    const Replacement* replacement = nullptr;
    const rewrite::Signals* signals = nullptr;
  };

  CUcontext context = nullptr;
  std::map<size_t, Node> nodes;  ///< by their indexes in the topology
  OwnLaunch last_kernel;
};

/// A kernel's launch as the driver takes it for a node. It points to the launch's parameters.
class KernelNodeParameters {
 public:
  KernelNodeParameters(CUfunction function, const LaunchShape& shape, ByteView parameters);
  template <typename Kernel>
  explicit KernelNodeParameters(const Kernel& kernel)
      : KernelNodeParameters(kernel.function, kernel.shape, kernel.parameters) {}
  KernelNodeParameters(const KernelNodeParameters&) = delete;
  KernelNodeParameters& operator=(const KernelNodeParameters&) = delete;

  const CUDA_KERNEL_NODE_PARAMS* get() const { return &node_; }

 private:
  size_t size_;
  std::array<void*, 5> extra_;
  CUDA_KERNEL_NODE_PARAMS node_;
};

CUgraphNode add_kernel_node(CUgraph graph, const OwnLaunch& launch);
/// It comes after the kernel.
CUgraphNode add_hold_node(CUgraph graph, CUgraphNode kernel, CUcontext context, const rewrite::Signals& signals);
void set_hold_node(CUgraphExec executable, CUgraphNode hold, CUcontext context, const rewrite::Signals& signals);

/// The debugger's nodes around a kernel node.
struct Bracket {
  CUgraphNode preparation = nullptr;  ///< it may have none
  CUgraphNode hold = nullptr;
};

enum class OldEdges : uint8_t { kKept, kRemoved };

/// Adds the edges that lead through the kernels' brackets, and from the graph's ends to the last node, unless they are
/// there. They wait for the very end of a node, also where the program's edge lets the next one start early.
void connect_brackets(const Topology& topology, const std::map<CUgraphNode, Bracket>& brackets, CUgraphNode last,
                      OldEdges old_edges);

}  // namespace warpstop::intercept
