#pragma once

#include <vector>

#include "runtime/device/device.h"

namespace warpstop::debugger {

/// What some bytes of device memory were, and what they became.
struct MemoryPatch {
  device::Address address = 0;
  Bytes before, after;
};

/// Takes patches back, last first. Only bytes that they changed are written, so others' writes near them stay.
/// If some of the memory is gone it throws an Error, and has written nothing.
void undo(device::Memory& memory, std::span<const MemoryPatch* const> patches);

/// Finds out what a run changes, from a checkpoint. As a rule that is on the device, so only changes cross the bus.
class MemoryLog {
 public:
  explicit MemoryLog(device::Device& device) : device_(device) {}

  /// Copies these ranges as they are now.
  void start(std::vector<device::Range> ranges);
  /// What has changed since start() or the last call. Throws an Error if some of the memory is not among `live`.
  std::vector<MemoryPatch> changes(std::span<const device::Range> live);
  void clear();
  /// Of the copy.
  uint64_t size() const { return size_; }

 private:
  device::Device& device_;
  std::vector<device::Range> ranges_;
  uint64_t size_ = 0;
  std::unique_ptr<device::Checkpoint> checkpoint_;
  bool provisional_ = false;  ///< it is on the host only because it may be needed just once
};

}  // namespace warpstop::debugger
