#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/device/device.h"

namespace warpstop::preempt {

/// The blocks of one launch that have work to do, for a device::SparseLauncher. It leaves out those that would only
/// skip or defer themselves.
class BlockQueue {
 public:
  /// With no `modes`, all blocks are to start. `flags` is the address of the launch's Control::flags.
  BlockQueue(device::Memory& memory, device::Address flags, std::vector<uint32_t> modes, uint64_t grid_blocks)
      : memory_(memory), flags_(flags), modes_(std::move(modes)), grid_blocks_(grid_blocks) {}

  std::optional<uint64_t> next();
  /// Marks the blocks that were left out because the launch was stopping, as they would have marked themselves.
  void mark_deferred(std::span<uint32_t> modes) const;

 private:
  bool launch_is_stopping();

  device::Memory& memory_;
  device::Address flags_;
  std::vector<uint32_t> modes_;
  uint64_t grid_blocks_, cursor_ = 0;
  std::optional<uint64_t> first_deferred_;
};

}  // namespace warpstop::preempt
