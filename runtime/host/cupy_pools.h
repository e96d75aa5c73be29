#pragma once

// CuPy's memory pools report to hooks, but a hook belongs to one thread, and adding it needs the GIL. So this replaces
// the pointer by which the pools ask whether their thread has hooks. They hold the GIL then, and get one just in time.

#include "runtime/host/tensor_tracker.h"

namespace warpstop::host {

class CupyPools {
 public:
  /// There is one for the process, and it must never be destroyed. It attaches at once if CuPy has been imported.
  explicit CupyPools(TensorTracker& tracker);

  /// The driver has just given this thread plain device memory. Only that becomes a segment: a pool may also draw on
  /// managed memory, which the host writes unseen, or on another pool.
  void note_driver_allocation(AddressRange range);
  void note_driver_free(AddressRange range);

  // The hook calls these, with the names of CuPy's own.
  void alloc_postprocess(AddressRange segment);
  void malloc_postprocess(AddressRange array, int device);
  void free_preprocess(uint64_t start);

  TensorTracker& tracker() { return tracker_; }

 private:
  void attach_if_imported();
  bool has_segment_for(uint64_t address);

  TensorTracker& tracker_;
  std::atomic<bool> settled_;  ///< the pointer is replaced, or never will be
  std::mutex mutex_;
  std::map<uint64_t, AddressRange> segments_;  ///< by end
};

}  // namespace warpstop::host
