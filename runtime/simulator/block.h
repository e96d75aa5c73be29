#pragma once

#include "runtime/simulator/mbarriers.h"
#include "runtime/simulator/warp.h"

namespace warpstop::simulator {

class Cluster;

/// A resident thread block: its warps, its shared memory and its barriers.
class Block {
 public:
  static constexpr unsigned kBarriers = 16;
  enum class Reduction : uint8_t { kCount, kAnd, kOr, kNone };

  /// A warp arrives as one, counts for 32 threads and waits as one, however few of its lanes execute the BAR.
  struct Arrival {
    unsigned barrier = 0;
    uint32_t threads = 0;  ///< how many it waits for; 0 for all that have not exited
    bool waits = true;
    Reduction reduction = Reduction::kNone;
    LaneMask votes = 0;
  };

  Block(const Environment& environment, Cluster& cluster, unsigned rank, Dim3 coordinates, unsigned multiprocessor);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  Cluster& cluster() const { return cluster_; }
  unsigned rank() const { return rank_; }
  Dim3 coordinates() const { return coordinates_; }
  unsigned multiprocessor() const { return multiprocessor_; }
  std::span<std::byte> shared() { return shared_; }
  std::span<Warp> warps() { return warps_; }
  Mbarriers& mbarriers() { return mbarriers_; }
  bool has_exited() const { return live_warps_ == 0; }

  void arrive(Warp& warp, const Arrival& arrival);
  /// An exit opens the barriers that wait for the whole block, but not those with a count.
  void warp_exited(const Warp& warp);
  /// Moves registers between a warp and the block's pool, so that the warp has `count`. False if too few are there.
  bool reallocate_registers(Warp& warp, uint32_t count);

 private:
  struct Barrier {
    uint32_t arrived_warps = 0, threads = 0;
    uint32_t voters = 0, votes = 0;
    Reduction reduction = Reduction::kNone;
  };
  void open_if_full(unsigned index);

  Cluster& cluster_;
  unsigned rank_;
  Dim3 coordinates_;
  unsigned multiprocessor_;
  Bytes shared_;
  Mbarriers mbarriers_;
  std::vector<Warp> warps_;
  uint32_t live_warps_;
  std::vector<Barrier> barriers_;
  std::array<uint32_t, kRegisterFiles> spare_registers_{};
};

}  // namespace warpstop::simulator
