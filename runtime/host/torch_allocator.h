#pragma once

// PyTorch's caching allocator takes large segments from the driver, and cuts tensors from them. It tells a tracker of
// both, and this attaches one.

#include "runtime/host/tensor_tracker.h"

namespace warpstop::host {

class TorchAllocator {
 public:
  /// It must never be destroyed, since a tracker cannot be detached.
  explicit TorchAllocator(TensorTracker& tracker);

  /// The driver has just allocated or mapped some memory. If it was the allocator that asked, that is ready for a
  /// tracker, and has not yet cut a tensor from it.
  void note_driver_allocation(AddressRange range, const Stack& caller);

 private:
  struct TraceEntry;

  void attach(const LoadedObject& library);
  void track(const TraceEntry& entry);

  TensorTracker& tracker_;
  std::mutex attaching_;
  std::atomic<bool> settled_;  ///< a tracker is attached, or none ever will be
  AddressRange first_segment_;
  std::atomic<bool> layout_confirmed_ = false;
};

}  // namespace warpstop::host
