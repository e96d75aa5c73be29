#pragma once

#include "runtime/simulator/block.h"

namespace warpstop::simulator {

/// Blocks that start together, reach each other's shared memory and share a barrier. In a launch that asks for no
/// clusters, each block is one.
class Cluster {
 public:
  /// `index` counts clusters. The blocks go to the multiprocessors from `multiprocessor` on.
  Cluster(const Environment& environment, uint64_t index, unsigned multiprocessor);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  /// By rank.
  std::span<const std::unique_ptr<Block>> blocks() const { return blocks_; }
  std::span<Warp* const> warps() const { return warps_; }

  /// The barrier counts warps, and those that have exited as arrived.
  void arrive(Warp& warp);
  static void wait(Warp& warp);
  void warp_exited(const Warp& warp);

 private:
  void open_if_full();

  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<Warp*> warps_;
  size_t live_warps_ = 0, missing_warps_ = 0;
};

/// How many clusters a launch has in each dimension.
Dim3 cluster_counts(const LaunchShape& shape);

}  // namespace warpstop::simulator
