#pragma once

#include <functional>

#include "instrumentation/rewrite/save_area.h"
#include "runtime/device/device.h"

namespace warpstop::preempt {

/// The host's side of the device memory that rewrite/save_area.h lays out. It carries nothing from one run to the next.
class SaveArea {
 public:
  /// Throws Refusal if the device has no room.
  SaveArea(std::shared_ptr<device::Device> device, uint64_t grid_blocks, size_t parameter_size);

  device::Address control() const { return fixed_.start(); }
  device::Address parameter_copy() const { return control() + parameters_at_; }

  // Setting up a run, in this order.
  /// Makes room for so many blocks to be saved, and has all blocks skip. Throws Refusal if the device has no room.
  void reset(uint64_t blocks, uint64_t slot_size);
  void set_mode(uint64_t block, rewrite::BlockMode mode);
  /// Has a block restored.
  void enter(uint64_t block);
  /// `pack` fills the slot of each block that was entered.
  void write_slots(const std::function<void(uint64_t block, std::span<std::byte> slot)>& pack);
  void set_readable(std::vector<device::Range> ranges);
  /// `settings` has the flags and the filter.
  void upload(const rewrite::Control& settings, ByteView parameters);

  void request_stop();

  // After a run.
  void download();
  const rewrite::Control& results() const { return control_; }
  rewrite::BlockMode mode(uint64_t block) const;
  const std::vector<rewrite::DirectoryEntry>& directory() const { return directory_; }
  using Wanted = std::function<bool(const rewrite::DirectoryEntry&)>;
  void read_slots(const Wanted& wanted,
                  const std::function<void(const rewrite::DirectoryEntry&, ByteView slot)>& unpack);
  void scrub();

 private:
  std::vector<std::span<const rewrite::DirectoryEntry>> runs(const Wanted& wanted) const;
  void reserve(std::optional<device::Buffer>& buffer, uint64_t size);

  std::shared_ptr<device::Device> device_;
  std::vector<uint32_t> modes_;
  uint64_t parameters_at_;
  device::Buffer fixed_;  ///< the Control, the modes and the parameters
  std::optional<device::Buffer> slots_, readable_;
  uint64_t slot_size_ = 0;
  Bytes staging_;
  rewrite::Control control_;
  std::vector<rewrite::DirectoryEntry> directory_;
};

}  // namespace warpstop::preempt
