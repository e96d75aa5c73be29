#pragma once

#include <cstdint>
#include <functional>

namespace warpstop::preempt {

/// Returns how many threads are worth starting to process so many bytes, which is at least one.
unsigned workers_for(uint64_t bytes);

/// Calls `work` for each item below `items`, on up to `workers` threads, of which the caller's is the first. No two
/// calls at a time get the same `worker`. If calls throw, so does this, once all have ended.
void in_parallel(size_t items, unsigned workers, const std::function<void(size_t item, unsigned worker)>& work);

}  // namespace warpstop::preempt
