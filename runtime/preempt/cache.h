#pragma once

#include <list>
#include <random>

#include "runtime/preempt/execution.h"
#include "runtime/preempt/originals.h"
#include "runtime/preempt/save_area.h"
#include "runtime/preempt/shadows.h"

namespace warpstop::preempt {

/// A kernel that has been linked and analysed for one shape, with its shadows.
class PreparedKernel {
 public:
  /// Throws Refusal.
  PreparedKernel(const device::Launch& launch, Originals& originals, const Options& options);
  PreparedKernel(const PreparedKernel&) = delete;
  PreparedKernel& operator=(const PreparedKernel&) = delete;

  /// Whether preparing for this launch would give the same again.
  bool suits(const device::Launch& launch, Originals& originals, const Options& options) const;

  const FixedArea& area() const { return area_; }
  device::Address parameter_copy() const { return options_.parameter_copy.value_or(area_.parameter_copy()); }
  device::Address grid_workspace() const {
    return options_.grid_workspace.value_or(area_.control() + offsetof(rewrite::Control, grid_workspace));
  }
  const rewrite::Target& target() const { return target_; }
  ShadowCache& shadows() { return shadows_; }
  const std::optional<std::string>& why_placement_matters() const { return why_placement_matters_; }
  /// About how much memory it holds, on the host and the device together.
  uint64_t bytes() const;

 private:
  rewrite::Program link(const device::Launch& launch, Originals& originals);

  Options options_;
  size_t parameter_size_;
  uint32_t stack_limit_;
  FixedArea area_;
  /// What the code was linked against. A cubin that is loaded again has its variables elsewhere.
  std::map<const cubin::Symbol*, device::Address> bound_;
  rewrite::Target target_;
  ShadowCache shadows_;
  std::optional<std::string> why_placement_matters_;
};

/// What debugged launches leave for later ones: a program launches the same few kernels thousands of times.
///
/// Nothing is lent twice at once. A device's things are freed only on a call that names it, when it is known to be
/// there, or after it has gone.
class Cache {
 public:
  /// Throws Refusal.
  std::shared_ptr<PreparedKernel> kernel(const device::Launch& launch, Originals& originals, const Options& options);
  std::shared_ptr<Room> room(const std::shared_ptr<device::Device>& device);

  /// The memory that is held on a device.
  std::vector<device::Range> ranges(const std::shared_ptr<device::Device>& device) const;
  /// Gives it back, as soon as no launch uses it.
  void forget(const std::shared_ptr<device::Device>& device) { shelves_.erase(device); }
  /// Gives back all but the little that launches under way need between runs. None of them may be running.
  void give_back(const std::shared_ptr<device::Device>& device);

 private:
  struct Shelf {
    std::list<std::shared_ptr<PreparedKernel>> kernels;  ///< the most recent first
    std::vector<std::shared_ptr<Room>> rooms;
  };

  void shrink(Shelf& shelf);

  std::map<std::shared_ptr<device::Device>, Shelf> shelves_;
  std::minstd_rand random_;
};

}  // namespace warpstop::preempt
