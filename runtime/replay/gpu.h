#pragma once

#include <memory>

#include "runtime/device/device.h"
#include "runtime/snapshot/manifest.h"

namespace warpstop::replay {

/// Keeps the driver and this process's own allocations away from a snapshot's addresses, until a GPU takes them.
class AddressHold {
 public:
  /// Make it before the driver starts.
  explicit AddressHold(const snapshot::Manifest& manifest);
  ~AddressHold();
  AddressHold(const AddressHold&) = delete;
  AddressHold& operator=(const AddressHold&) = delete;

  /// Opens a GPU with memory at the snapshot's addresses, which stays until the process ends.
  /// Throws an Error that says why if it cannot.
  std::shared_ptr<device::Device> open_gpu(int ordinal);

 private:
  const snapshot::Manifest& manifest_;
  std::vector<device::Range> wanted_, held_;
};

}  // namespace warpstop::replay
