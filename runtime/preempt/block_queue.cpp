#include "runtime/preempt/block_queue.h"

#include <bit>

namespace warpstop::preempt {

bool BlockQueue::launch_is_stopping() {
  uint32_t flags = 0;
  memory_.read(flags_, writable_bytes_of(flags));
  return flags != 0;
}

std::optional<uint64_t> BlockQueue::next() {
  while (cursor_ < grid_blocks_ && !(first_deferred_ && modes_.empty())) {
    const uint32_t word = modes_.empty() ? kAllStart : modes_[cursor_ / kModesPerWord];
    const uint32_t wanted = (restoring(word) | (first_deferred_ ? 0 : starting(word))) >> 2 * (cursor_ % kModesPerWord);
    if (wanted == 0) {
      cursor_ = round_up(cursor_ + 1, kModesPerWord);
      continue;
    }
    const uint64_t block = cursor_ + std::countr_zero(wanted) / 2;
    cursor_ = block + 1;
    const bool restores = (restoring(word) >> 2 * (block % kModesPerWord) & 1) != 0;
    if (restores || !launch_is_stopping()) return block;
    first_deferred_ = block;
  }
  return std::nullopt;
}

void BlockQueue::mark_deferred(std::span<uint32_t> modes) const {
  if (!first_deferred_) return;
  uint32_t left_out = kLowBits << 2 * (*first_deferred_ % kModesPerWord);
  for (uint32_t& word : modes.subspan(*first_deferred_ / kModesPerWord)) {
    word |= (starting(word) & left_out) * static_cast<uint32_t>(rewrite::BlockMode::kDeferred);
    left_out = kLowBits;
  }
}

}  // namespace warpstop::preempt
