#pragma once

#include <list>
#include <map>
#include <random>

#include "runtime/preempt/execution.h"

namespace warpstop::preempt {

class OriginalModule;
class PreparedKernel;
class ScratchBuffers;

/// What debugged launches leave for later ones: a program launches the same few kernels thousands of times.
///
/// Nothing is lent twice at once. A device's things are freed only on a call that names it, when it is known to be
/// there, or after it has gone.
class Cache {
 public:
  /// Throws Refusal.
  std::shared_ptr<PreparedKernel> kernel(const device::Launch& launch, OriginalModule& original,
                                         const Options& options);
  std::shared_ptr<ScratchBuffers> scratch(const std::shared_ptr<device::Device>& device);

  /// The memory that is held on a device.
  std::vector<device::Range> ranges(const std::shared_ptr<device::Device>& device) const;
  /// Gives it back, as soon as no launch uses it.
  void forget(const std::shared_ptr<device::Device>& device) { devices_.erase(device); }
  /// Gives back all but the little that launches under way need between runs. None of them may be running.
  void give_back(const std::shared_ptr<device::Device>& device);

 private:
  struct DeviceEntry {
    std::list<std::shared_ptr<PreparedKernel>> kernels;  ///< the most recent first
    std::vector<std::shared_ptr<ScratchBuffers>> scratch_buffers;
  };

  void shrink(DeviceEntry& entry);

  std::map<std::shared_ptr<device::Device>, DeviceEntry> devices_;
  std::minstd_rand random_;
};

}  // namespace warpstop::preempt
