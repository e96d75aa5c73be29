#pragma once

#include <memory>

#include "runtime/device/device.h"
#include "runtime/snapshot/reader.h"

namespace warpstop::cli {

/// Gives a GPU in this process the addresses that a snapshot's pointers hold: those of its memory, and the windows
/// through which generic pointers reach local and shared memory. The driver takes both out of the process's own address
/// space, wherever there is room.
class SavedAddresses {
 public:
  /// Keeps everything else away from them. Make it before the driver starts.
  explicit SavedAddresses(const snapshot::Reader& file);
  ~SavedAddresses();
  SavedAddresses(const SavedAddresses&) = delete;
  SavedAddresses& operator=(const SavedAddresses&) = delete;

  /// False if something of this process, such as a library, lay there already. In another process it would not.
  bool all_free() const { return all_free_; }

  /// Opens a GPU with memory at the snapshot's addresses, which stays until the process ends. Whether the driver has
  /// put the windows in their places is for the caller to see. Throws an Error that says why if it cannot.
  std::shared_ptr<device::Device> open_gpu(int ordinal);

 private:
  void hold(device::Range range);

  const snapshot::Manifest& manifest_;
  std::vector<device::Range> held_;
  bool all_free_ = true;
};

}  // namespace warpstop::cli
