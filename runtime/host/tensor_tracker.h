#pragma once

#include <functional>

#include "runtime/host/tensors.h"

namespace warpstop::host {

/// Takes what the program's caching allocators report, in their own threads and under their own locks.
class TensorTracker {
 public:
  static constexpr const char* kSwitchVariable = "WARPSTOP_TENSORS";

  struct Observer {
    std::function<void(AddressRange tensor, int device)> allocated;
    std::function<void(uint64_t start)> freed;
  };

  TensorTracker(TensorTable& tensors, Observer observer);

  bool is_active() const;
  /// Runs a report's handler if it is active. No exception reaches the allocator.
  void guarded(const auto& handle) noexcept {
    try {
      if (is_active()) handle();
    } catch (const std::exception&) {
      table.give_up("the bounds of tensors, for whose records the host had no memory");
    }
  }

  /// A tensor in a segment that the table does not know stays a part of that.
  void allocated(AddressRange tensor, int device);
  void freed(uint64_t start);

  TensorTable& table;

 private:
  Observer observer_;
  bool is_switched_off_;
};

}  // namespace warpstop::host
