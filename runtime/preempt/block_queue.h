#pragma once

#include <optional>
#include <span>
#include <vector>

#include "instrumentation/rewrite/save_area.h"
#include "runtime/device/device.h"

namespace warpstop::preempt {

// A grid may have millions of blocks, so their rewrite::BlockMode is handled a word at a time.
constexpr unsigned kModesPerWord = 16;
constexpr uint32_t kLowBits = 0x55555555, kAllSkip = kLowBits, kAllStart = 0;
static_assert(rewrite::BlockMode::kStart == rewrite::BlockMode{0} &&
              rewrite::BlockMode::kSkip == rewrite::BlockMode{1});
static_assert(rewrite::BlockMode::kRestore == rewrite::BlockMode{2});
static_assert(rewrite::BlockMode::kDeferred == rewrite::BlockMode{3});

/// Returns a mask with the low bit of each mode in the word that is kStart.
constexpr uint32_t starting(uint32_t modes) { return ~(modes | modes >> 1) & kLowBits; }
/// Returns such a mask for kRestore.
constexpr uint32_t restoring(uint32_t modes) { return ~modes & modes >> 1 & kLowBits; }
/// Returns such a mask for kDeferred.
constexpr uint32_t deferred(uint32_t modes) { return modes & modes >> 1 & kLowBits; }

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
