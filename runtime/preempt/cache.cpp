#include "runtime/preempt/cache.h"

#include <algorithm>

#include "runtime/preempt/self_test.h"

namespace warpstop::preempt {
namespace {

constexpr size_t kMostKernels = 1024;
constexpr uint64_t kMostKernelBytes = 128 << 20;

constexpr auto kIsIdle = [](const auto& kept) { return kept.use_count() == 1; };

/// No launch can name a cubin again that only the cache holds.
void drop_unloaded(std::list<std::shared_ptr<PreparedKernel>>& kernels) {
  std::map<const cubin::Cubin*, int64_t> other_holders;
  for (const auto& kernel : kernels) {
    const auto& cubin = kernel->target().program.cubin;
    --other_holders.try_emplace(cubin.get(), cubin.use_count()).first->second;
  }
  kernels.remove_if([&](const auto& kernel) { return other_holders.at(kernel->target().program.cubin.get()) == 0; });
}

}  // namespace

PreparedKernel::PreparedKernel(const device::Launch& launch, Originals& originals, const Options& options)
    : options_(options),
      parameter_size_(launch.parameters.size()),
      stack_limit_(launch.device->stack_limit()),
      area_(launch.device, rewrite::checked_block_count(launch.shape), parameter_size_,
            launch.module->cubin()->kernel(launch.kernel).parameter_base),
      target_(rewrite::prepare(link(launch, originals), launch.shape, stack_limit_, area_.control())),
      shadows_(target_, options.variant),
      why_placement_matters_(rewrite::why_placement_matters(target_.program)) {
  const rewrite::Analysis& analysis = target_.analysis;
  check_card(
      launch.device->describe(), target_.program.cubin->sm(),
      analysis.has_async_copies || analysis.has_proxies || target_.clustered() || !analysis.register_limits.empty());
  if (target_.keeps_records()) target_.records = area_.add_records(launch.device, launch.shape.grid.volume());
}

rewrite::Program PreparedKernel::link(const device::Launch& launch, Originals& originals) {
  rewrite::Bindings bindings = originals.bindings(parameter_copy());
  if (launch.shape.cooperative) bindings.grid_workspace = grid_workspace();
  bindings.address_of = [this, find = bindings.address_of](const cubin::Symbol& symbol) {
    return bound_[&symbol] = find(symbol);
  };
  return rewrite::link(launch.module->cubin(), launch.kernel, bindings);
}

uint64_t PreparedKernel::bytes() const {
  uint64_t total = target_.program.size() + shadows_.bytes();
  for (const device::Range range : area_.ranges()) total += range.size;
  return total;
}

bool PreparedKernel::suits(const device::Launch& launch, Originals& originals, const Options& options) const {
  const rewrite::Program& program = target_.program;
  if (program.cubin != launch.module->cubin() || program.kernel.name != launch.kernel) return false;
  if (target_.shape != launch.shape || parameter_size_ != launch.parameters.size()) return false;
  if (options_.variant != options.variant || options_.parameter_copy != options.parameter_copy) return false;
  if (options_.grid_workspace != options.grid_workspace) return false;
  const rewrite::Bindings now = originals.bindings(parameter_copy());
  return stack_limit_ == launch.device->stack_limit() && program.constant_window == now.constant_window &&
         std::ranges::all_of(bound_, [&](const auto& bound) { return now.address_of(*bound.first) == bound.second; });
}

std::shared_ptr<PreparedKernel> Cache::kernel(const device::Launch& launch, Originals& originals,
                                              const Options& options) {
  std::erase_if(shelves_, [](const auto& entry) { return !entry.first->alive(); });
  Shelf& shelf = shelves_[launch.device];
  auto& kernels = shelf.kernels;
  const auto found = std::ranges::find_if(
      kernels, [&](const auto& kept) { return kIsIdle(kept) && kept->suits(launch, originals, options); });
  if (found != kernels.end()) {
    kernels.splice(kernels.begin(), kernels, found);
  } else {
    kernels.push_front(std::make_shared<PreparedKernel>(launch, originals, options));
    shrink(shelf);
  }
  return kernels.front();
}

/// Programs launch their kernels in a cycle, where the one that was used longest ago is the next to be needed. So the
/// kernels to drop are drawn at random, from all but the newest.
void Cache::shrink(Shelf& shelf) {
  auto& kernels = shelf.kernels;
  drop_unloaded(kernels);
  uint64_t total = 0;
  for (const auto& kernel : kernels) total += kernel->bytes();
  while (kernels.size() > kMostKernels || (total > kMostKernelBytes && kernels.size() > 1)) {
    const auto dropped = std::next(kernels.begin(), 1 + static_cast<ptrdiff_t>(random_() % (kernels.size() - 1)));
    total -= (*dropped)->bytes();
    kernels.erase(dropped);
  }
}

std::shared_ptr<Room> Cache::room(const std::shared_ptr<device::Device>& device) {
  auto& rooms = shelves_[device].rooms;
  const auto found = std::ranges::find_if(rooms, kIsIdle);
  return found != rooms.end() ? *found : rooms.emplace_back(std::make_shared<Room>(device));
}

std::vector<device::Range> Cache::ranges(const std::shared_ptr<device::Device>& device) const {
  std::vector<device::Range> all;
  const auto shelf = shelves_.find(device);
  if (shelf == shelves_.end()) return all;
  for (const auto& kernel : shelf->second.kernels) std::ranges::copy(kernel->area().ranges(), std::back_inserter(all));
  for (const auto& room : shelf->second.rooms) std::ranges::copy(room->ranges(), std::back_inserter(all));
  return all;
}

void Cache::give_back(const std::shared_ptr<device::Device>& device) {
  const auto shelf = shelves_.find(device);
  if (shelf == shelves_.end()) return;
  shelf->second.kernels.remove_if(kIsIdle);
  for (const auto& room : shelf->second.rooms) room->clear();
}

}  // namespace warpstop::preempt
