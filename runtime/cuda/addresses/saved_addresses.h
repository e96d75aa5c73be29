#pragma once

// Gives a GPU in this process the addresses that a snapshot's pointers hold: those of its memory, and the windows
// through which generic pointers reach local and shared memory. The driver takes both out of the process's own address
// space, wherever there is room.

#include <memory>

#include "runtime/device/device.h"
#include "runtime/snapshot/manifest.h"
#include "runtime/state/stop.h"

namespace warpstop::cuda {

/// Something else of this process, such as a library, lies at the addresses. In another process it may not.
class AddressesInUse : public Error {
 public:
  using Error::Error;
};

/// Call it before the driver starts. Whether the driver then did put the windows there is for the caller to see.
void ask_for_windows(const state::Windows& windows);

/// Opens a GPU with memory at a snapshot's addresses, which stays until the process ends. No context may exist yet.
/// Throws AddressesInUse, or another Error that says why it cannot.
std::shared_ptr<device::Device> open_gpu_for(const snapshot::Manifest& manifest, int ordinal);

}  // namespace warpstop::cuda
