#pragma once

#include <list>
#include <map>
#include <random>

#include "runtime/preempt/execution.h"

namespace warpstop::preempt {

class OriginalModule;
class PreparedKernel;
class ScratchBuffers;

/// Keeps shadows and buffers from one debugged launch for the next, since a program launches few kernels many times.
///
/// An entry serves one launch at a time. A device's entries are freed only in a call that names the device, which is
/// then known to exist, or after the device has gone.
class Cache {
 public:
  /// Finds an idle kernel that matches the launch, or prepares one. Throws Refusal.
  std::shared_ptr<PreparedKernel> kernel(const device::Launch& launch, OriginalModule& original,
                                         const Options& options);
  std::shared_ptr<ScratchBuffers> scratch(const std::shared_ptr<device::Device>& device);

  /// Lists the memory that the cache holds on a device.
  std::vector<device::Range> ranges(const std::shared_ptr<device::Device>& device) const;
  /// Frees what the cache holds on a device, as soon as no launch uses it.
  void forget(const std::shared_ptr<device::Device>& device) { devices_.erase(device); }
  /// Frees all but the little that unfinished launches need between runs. None of them may be running.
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
