#include "runtime/preempt/prepared_kernel.h"

#include <algorithm>

#include "runtime/preempt/self_test.h"

namespace warpstop::preempt {

PreparedKernel::PreparedKernel(const device::Launch& launch, OriginalModule& original, const Options& options)
    : options_(options),
      parameter_size_(launch.parameters.size()),
      stack_limit_(launch.device->stack_limit()),
      area_(launch.device, rewrite::checked_block_count(launch.shape), parameter_size_,
            launch.module->cubin()->kernel(launch.kernel).parameter_base),
      spec_(rewrite::prepare(link(launch, original), launch.shape, stack_limit_, area_.control())),
      shadows_(spec_, options.variant),
      why_placement_matters_(rewrite::why_placement_matters(spec_.linked)) {
  const rewrite::Analysis& analysis = spec_.analysis;
  check_card(
      launch.device->describe(), spec_.linked.cubin->sm(),
      analysis.has_async_copies || analysis.has_proxies || spec_.clustered() || !analysis.register_limits.empty());
  if (spec_.keeps_records()) spec_.records = area_.add_records(launch.device, launch.shape.grid.volume());
}

rewrite::LinkedKernel PreparedKernel::link(const device::Launch& launch, OriginalModule& original) {
  rewrite::Bindings bindings = original.bindings(parameter_copy());
  if (launch.shape.cooperative) bindings.grid_workspace = grid_workspace();
  bindings.address_of = [this, find = bindings.address_of](const cubin::Symbol& symbol) {
    return bound_[&symbol] = find(symbol);
  };
  return rewrite::link(launch.module->cubin(), launch.kernel, bindings);
}

uint64_t PreparedKernel::bytes() const {
  uint64_t total = spec_.linked.size() + shadows_.bytes();
  for (const device::Range range : area_.ranges()) total += range.size;
  return total;
}

bool PreparedKernel::matches(const device::Launch& launch, OriginalModule& original, const Options& options) const {
  const rewrite::LinkedKernel& linked = spec_.linked;
  if (linked.cubin != launch.module->cubin() || linked.kernel.name != launch.kernel) return false;
  if (spec_.shape != launch.shape || parameter_size_ != launch.parameters.size()) return false;
  if (options_.variant != options.variant || options_.parameter_copy != options.parameter_copy) return false;
  if (options_.grid_workspace != options.grid_workspace) return false;
  const rewrite::Bindings now = original.bindings(parameter_copy());
  return stack_limit_ == launch.device->stack_limit() && linked.constant_window == now.constant_window &&
         std::ranges::all_of(bound_, [&](const auto& bound) { return now.address_of(*bound.first) == bound.second; });
}

}  // namespace warpstop::preempt
