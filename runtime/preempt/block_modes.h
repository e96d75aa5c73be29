#pragma once

// A grid may have millions of blocks, so their rewrite::BlockMode is handled a word at a time.

#include "instrumentation/rewrite/save_area.h"

namespace warpstop::preempt {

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

}  // namespace warpstop::preempt
