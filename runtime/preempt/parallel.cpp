#include "runtime/preempt/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace warpstop::preempt {

unsigned workers_for(uint64_t bytes) {
  // One core copies memory several times slower than the bus does.
  constexpr uint64_t kBytesEach = 4 << 20;
  static const unsigned most = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  return std::clamp<uint64_t>(bytes / kBytesEach, 1, most);
}

void in_parallel(size_t items, unsigned workers, const std::function<void(size_t, unsigned)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_items = [&](unsigned worker) {
    for (size_t item = next++; item < items; item = next++) work(item, worker);
  };
  // If no thread can be started, std::async defers the call until get().
  std::vector<std::future<void>> others;
  for (unsigned worker = 1; worker < workers; ++worker) others.push_back(std::async(take_items, worker));
  take_items(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace warpstop::preempt
