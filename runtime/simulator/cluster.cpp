#include "runtime/simulator/cluster.h"

namespace warpstop::simulator {

Dim3 cluster_counts(const LaunchShape& shape) {
  return {shape.grid.x / shape.cluster.x, shape.grid.y / shape.cluster.y, shape.grid.z / shape.cluster.z};
}

Cluster::Cluster(const Environment& environment, uint64_t index, unsigned multiprocessor) {
  const Dim3 size = environment.shape.cluster, at = cluster_counts(environment.shape).unflatten(index);
  for (unsigned rank = 0; rank < size.volume(); ++rank) {
    const Dim3 within = size.unflatten(rank);
    const Dim3 block{at.x * size.x + within.x, at.y * size.y + within.y, at.z * size.z + within.z};
    const unsigned place = (multiprocessor + rank) % environment.machine.options.multiprocessors;
    blocks_.push_back(std::make_unique<Block>(environment, *this, rank, block, place));
    for (Warp& warp : blocks_.back()->warps()) warps_.push_back(&warp);
  }
  live_warps_ = missing_warps_ = warps_.size();
}

void Cluster::arrive(Warp& warp) {
  if (warp.cluster_barrier == ClusterBarrier::kArrived) throw Error("a warp arrives twice at its cluster's barrier");
  warp.cluster_barrier = ClusterBarrier::kArrived;
  --missing_warps_;
  open_if_full();
}

void Cluster::wait(Warp& warp) {
  using enum ClusterBarrier;
  if (warp.cluster_barrier == kAway) throw Error("a warp waits at its cluster's barrier, and has not arrived");
  warp.cluster_barrier = warp.cluster_barrier == kReleased ? kAway : kWaiting;
}

void Cluster::warp_exited(const Warp& warp) {
  --live_warps_;
  if (warp.cluster_barrier != ClusterBarrier::kArrived) --missing_warps_;
  open_if_full();
}

void Cluster::open_if_full() {
  using enum ClusterBarrier;
  if (missing_warps_ > 0) return;
  missing_warps_ = live_warps_;
  for (Warp* warp : warps_) {
    if (warp->cluster_barrier == kArrived) warp->cluster_barrier = kReleased;
    if (warp->cluster_barrier == kWaiting) warp->cluster_barrier = kAway;
  }
}

}  // namespace warpstop::simulator
