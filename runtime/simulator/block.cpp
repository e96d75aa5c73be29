#include "runtime/simulator/block.h"

#include "runtime/simulator/cluster.h"

namespace warpstop::simulator {

Block::Block(const Environment& environment, Cluster& cluster, unsigned rank, Dim3 coordinates, unsigned multiprocessor)
    : cluster_(cluster),
      rank_(rank),
      coordinates_(coordinates),
      multiprocessor_(multiprocessor),
      shared_(environment.shared_size),
      mbarriers_(shared_),
      live_warps_(environment.shape.warps_per_block()),
      barriers_(environment.block_barriers) {
  environment.machine.chance.fill_with_garbage(shared_);
  // The hardware clears the reserved part, and cooperative groups count on that.
  std::fill_n(shared_.begin() + environment.reserved_start, environment.machine.architecture.reserved_shared(),
              std::byte{0});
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

void Block::warp_exited(const Warp& warp) {
  --live_warps_;
  for (unsigned index = 0; index < barriers_.size(); ++index) open_if_full(index);
  cluster_.warp_exited(warp);
}

bool Block::reallocate_registers(Warp& warp, uint32_t count) {
  uint32_t& spare = spare_registers_[warp.index() % kRegisterFiles];
  const uint32_t available = spare + round_up(warp.allocated_registers(), kRegisterGranule);
  if (count > available) return false;
  spare = available - count;
  warp.allocate_registers(count);
  return true;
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
