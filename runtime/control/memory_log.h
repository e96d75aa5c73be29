#pragma once

#include <functional>
#include <vector>

#include "runtime/device/device.h"

namespace warpstop::control {

/// What some bytes of device memory were, and what they became.
struct MemoryPatch {
  device::Address address = 0;
  Bytes before, after;
};

/// Takes patches back, last first. Only bytes that they changed are written, so others' writes near them stay.
/// If some of the memory is gone it throws an Error, and has written nothing.
void undo(device::Memory& memory, std::span<const MemoryPatch* const> patches);

/// Finds out what a run changes, from a copy of the memory on the host. From the second start() on, a checkpoint on
/// the device tells which parts are worth fetching, so that a step does not carry all memory over the bus.
class MemoryLog {
 public:
  explicit MemoryLog(device::Device& device) : device_(device) {}

  /// Copies these ranges as they are now.
  void start(std::vector<device::Range> ranges);
  /// What has changed since start() or the last call.
  std::vector<MemoryPatch> changes();
  void clear();
  /// Of the copy.
  uint64_t size() const { return copy_.size(); }

 private:
  /// Calls `visit` with each part of memory that may differ from the copy, and that part of the copy.
  void visit_suspects(const std::function<void(device::Address, std::span<std::byte>)>& visit);

  device::Device& device_;
  std::vector<device::Range> ranges_;
  Bytes copy_, present_;
  std::unique_ptr<device::Checkpoint> detector_;
};

}  // namespace warpstop::control
