#include "runtime/simulator/block.h"

namespace warpstop::simulator {

Block::Block(const Environment& environment, uint64_t index, unsigned multiprocessor)
    : index_(index),
      coordinates_(environment.shape.grid.unflatten(index)),
      multiprocessor_(multiprocessor),
      shared_(environment.shared_size),
      live_warps_(environment.shape.warps_per_block()),
      barriers_(environment.block_barriers) {
  environment.machine.chance.fill_with_garbage(shared_);
  warps_.reserve(live_warps_);
  for (unsigned warp = 0; warp < live_warps_; ++warp) warps_.emplace_back(environment, *this, warp);
}

void Block::arrive(Warp& warp, const Arrival& arrival) {
  if (arrival.barrier >= barriers_.size()) {
    throw Error("block barrier {} is used, but the kernel declares {}", arrival.barrier, barriers_.size());
  }
  if (arrival.threads % kWarpSize != 0) {
    throw Error("a block barrier waits for {} threads, which is not a multiple of 32", arrival.threads);
  }
  const LaneMask lanes = warp.executing();
  Barrier& barrier = barriers_[arrival.barrier];
  barrier.threads = arrival.threads;
  barrier.reduction = arrival.reduction;
  barrier.voters += std::popcount(lanes);
  barrier.votes += std::popcount(arrival.votes & lanes);
  ++barrier.arrived_warps;
  if (arrival.waits) warp.awaited_block_barrier = arrival.barrier;
  open_if_full(arrival.barrier);
}

void Block::warp_exited() {
  --live_warps_;
  for (unsigned index = 0; index < barriers_.size(); ++index) open_if_full(index);
}

void Block::open_if_full(unsigned index) {
  Barrier& barrier = barriers_[index];
  if (barrier.arrived_warps < (barrier.threads == 0 ? live_warps_ : barrier.threads / kWarpSize)) return;
  const bool holds = barrier.reduction == Reduction::kAnd ? barrier.votes == barrier.voters : barrier.votes != 0;
  const uint32_t count = barrier.reduction == Reduction::kCount ? barrier.votes : 0U - holds;
  for (Warp& warp : warps_) {
    if (warp.awaited_block_barrier != index) continue;
    warp.awaited_block_barrier.reset();
    if (barrier.reduction != Reduction::kNone) warp.barrier_result = {count, holds};
  }
  barrier = {};
}

}  // namespace warpstop::simulator
