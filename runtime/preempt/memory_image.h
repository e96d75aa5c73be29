#pragma once

#include <string>

#include "runtime/device/device.h"

namespace warpstop::preempt {

/// A copy of every allocation of a launch's device, and of its module's variables.
class MemoryImage {
 public:
  /// Copies the memory as it is now.
  explicit MemoryImage(const device::Launch& launch);

  /// Copies the same ranges again. Allocations made since are left out.
  void refresh();
  /// Puts this image on the device, which must now hold `present`. Only what differs is written.
  void restore(const MemoryImage& present) const;
  /// Describes the first place where this differs from `expected`.
  std::optional<std::string> difference_from(const MemoryImage& expected) const;

 private:
  struct Piece {
    device::Range range;
    Bytes data;
  };
  std::shared_ptr<device::Device> device_;
  std::vector<Piece> pieces_;
};

}  // namespace warpstop::preempt
