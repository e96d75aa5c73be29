#pragma once

#include <compare>
#include <cstdint>

namespace warpstop {

constexpr uint32_t kWarpSize = 32;

/// One bit for each lane of a warp.
using LaneMask = uint32_t;
constexpr LaneMask kAllLanes = 0xffffffff;

/// An extent or a coordinate. Flat indexes count x fastest, as the hardware does.
struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  bool contains(Dim3 at) const { return at.x < x && at.y < y && at.z < z; }
  uint64_t flatten(Dim3 at) const { return at.x + x * (at.y + uint64_t{y} * at.z); }
  Dim3 unflatten(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
  bool operator==(const Dim3&) const = default;
};

struct LaunchShape {
  Dim3 grid, block;
  uint32_t dynamic_shared = 0;
  Dim3 cluster;                   ///< in blocks, whether the kernel or its launch asks for it
  bool cooperative = false;       ///< all blocks run at once, and may synchronize as a grid
  bool explicit_cluster = false;  ///< a cluster was asked for. Some instructions need that, even if it has one block

  bool has_clusters() const { return explicit_cluster || cluster.volume() > 1; }
  uint32_t threads_per_block() const { return static_cast<uint32_t>(block.volume()); }
  uint32_t warps_per_block() const { return (threads_per_block() + kWarpSize - 1) / kWarpSize; }
  /// A block's place in its cluster, and the block that has some other place there.
  uint32_t rank_in_cluster(uint64_t index) const {
    const Dim3 at = grid.unflatten(index);
    return static_cast<uint32_t>(cluster.flatten({at.x % cluster.x, at.y % cluster.y, at.z % cluster.z}));
  }
  uint64_t block_in_cluster(uint64_t index, uint64_t rank) const {
    return index - grid.flatten(cluster.unflatten(rank_in_cluster(index))) + grid.flatten(cluster.unflatten(rank));
  }
  bool operator==(const LaunchShape&) const = default;
};

/// A thread of a launch, by flat indexes.
struct ThreadId {
  uint64_t block = 0;
  uint32_t thread = 0;

  uint32_t warp() const { return thread / kWarpSize; }
  uint32_t lane() const { return thread % kWarpSize; }
  auto operator<=>(const ThreadId&) const = default;
};

}  // namespace warpstop
