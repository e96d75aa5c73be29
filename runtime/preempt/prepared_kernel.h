#pragma once

#include "runtime/preempt/execution.h"
#include "runtime/preempt/original_module.h"
#include "runtime/preempt/save_area.h"
#include "runtime/preempt/shadows.h"

namespace warpstop::preempt {

/// A kernel that has been linked and analysed for one shape, with its shadows.
class PreparedKernel {
 public:
  /// Throws Refusal.
  PreparedKernel(const device::Launch& launch, OriginalModule& original, const Options& options);
  PreparedKernel(const PreparedKernel&) = delete;
  PreparedKernel& operator=(const PreparedKernel&) = delete;

  /// Whether preparing the kernel for this launch would give the same result again.
  bool matches(const device::Launch& launch, OriginalModule& original, const Options& options) const;

  const FixedArea& area() const { return area_; }
  device::Address parameter_copy() const { return options_.parameter_copy.value_or(area_.parameter_copy()); }
  device::Address grid_workspace() const {
    return options_.grid_workspace.value_or(area_.control() + offsetof(rewrite::Control, grid_workspace));
  }
  const rewrite::ShadowSpec& spec() const { return spec_; }
  const std::map<const cubin::Symbol*, device::Address>& bound_symbols() const { return bound_; }
  ShadowCache& shadows() { return shadows_; }
  const std::optional<std::string>& why_placement_matters() const { return why_placement_matters_; }
  /// About how much memory it holds, on the host and the device together.
  uint64_t bytes() const;

 private:
  rewrite::LinkedKernel link(const device::Launch& launch, OriginalModule& original);

  Options options_;
  size_t parameter_size_;
  uint32_t stack_limit_;
  FixedArea area_;
  /// The addresses that the code was linked against. A cubin that is loaded again has its variables elsewhere.
  std::map<const cubin::Symbol*, device::Address> bound_;
  rewrite::ShadowSpec spec_;
  ShadowCache shadows_;
  std::optional<std::string> why_placement_matters_;
};

}  // namespace warpstop::preempt
