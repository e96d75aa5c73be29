#include "runtime/preempt/cache.h"

#include <algorithm>

#include "runtime/preempt/prepared_kernel.h"

namespace warpstop::preempt {
namespace {

constexpr size_t kMostKernels = 1024;
constexpr uint64_t kMostKernelBytes = 128 << 20;

constexpr auto kIsIdle = [](const auto& cached) { return cached.use_count() == 1; };

/// Drops the kernels whose cubin only the cache still holds, since no launch can name them again.
void drop_unloaded(std::list<std::shared_ptr<PreparedKernel>>& kernels) {
  std::map<const cubin::Cubin*, int64_t> other_holders;
  for (const auto& kernel : kernels) {
    const auto& cubin = kernel->spec().linked.cubin;
    --other_holders.try_emplace(cubin.get(), cubin.use_count()).first->second;
  }
  kernels.remove_if([&](const auto& kernel) { return other_holders.at(kernel->spec().linked.cubin.get()) == 0; });
}

}  // namespace

std::shared_ptr<PreparedKernel> Cache::kernel(const device::Launch& launch, OriginalModule& original,
                                              const Options& options) {
  std::erase_if(devices_, [](const auto& each) { return !each.first->alive(); });
  DeviceEntry& entry = devices_[launch.device];
  auto& kernels = entry.kernels;
  const auto found = std::ranges::find_if(
      kernels, [&](const auto& cached) { return kIsIdle(cached) && cached->matches(launch, original, options); });
  if (found != kernels.end()) {
    kernels.splice(kernels.begin(), kernels, found);
  } else {
    kernels.push_front(std::make_shared<PreparedKernel>(launch, original, options));
    shrink(entry);
  }
  return kernels.front();
}

/// Programs launch their kernels in a cycle, where the one that was used longest ago is the next to be needed. So the
/// kernels to drop are drawn at random, from all but the newest.
void Cache::shrink(DeviceEntry& entry) {
  auto& kernels = entry.kernels;
  drop_unloaded(kernels);
  uint64_t total = 0;
  for (const auto& kernel : kernels) total += kernel->bytes();
  while (kernels.size() > kMostKernels || (total > kMostKernelBytes && kernels.size() > 1)) {
    const auto dropped = std::next(kernels.begin(), 1 + static_cast<ptrdiff_t>(random_() % (kernels.size() - 1)));
    total -= (*dropped)->bytes();
    kernels.erase(dropped);
  }
}

std::shared_ptr<ScratchBuffers> Cache::scratch(const std::shared_ptr<device::Device>& device) {
  auto& scratch_buffers = devices_[device].scratch_buffers;
  const auto found = std::ranges::find_if(scratch_buffers, kIsIdle);
  return found != scratch_buffers.end() ? *found
                                        : scratch_buffers.emplace_back(std::make_shared<ScratchBuffers>(device));
}

std::vector<device::Range> Cache::ranges(const std::shared_ptr<device::Device>& device) const {
  std::vector<device::Range> all;
  const auto entry = devices_.find(device);
  if (entry == devices_.end()) return all;
  for (const auto& kernel : entry->second.kernels) std::ranges::copy(kernel->area().ranges(), std::back_inserter(all));
  for (const auto& scratch : entry->second.scratch_buffers)
    std::ranges::copy(scratch->ranges(), std::back_inserter(all));
  return all;
}

void Cache::give_back(const std::shared_ptr<device::Device>& device) {
  const auto entry = devices_.find(device);
  if (entry == devices_.end()) return;
  entry->second.kernels.remove_if(kIsIdle);
  for (const auto& scratch : entry->second.scratch_buffers) scratch->clear();
}

}  // namespace warpstop::preempt
