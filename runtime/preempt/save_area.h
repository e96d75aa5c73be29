#pragma once

#include <functional>

#include "instrumentation/rewrite/save_area.h"
#include "runtime/preempt/scratch_buffers.h"

namespace warpstop::preempt {

class BlockQueue;

/// The part of a save area whose address is in the shadows' code: the Control, the modes and the parameters.
class FixedArea {
 public:
  /// Throws Refusal if the device has no room.
  FixedArea(const std::shared_ptr<device::Device>& device, uint64_t grid_blocks, size_t parameter_size,
            uint32_t parameter_base);

  /// Allocates a BlockRecord for each block, and returns their address. Throws Refusal if the device has no room.
  device::Address add_records(const std::shared_ptr<device::Device>& device, uint64_t grid_blocks);
  void clear_records(device::Device& device) const;

  std::vector<device::Range> ranges() const;
  device::Address control() const { return buffer_->start(); }
  device::Address modes() const { return control() + sizeof(rewrite::Control); }
  device::Address parameter_copy() const { return control() + parameters_at_; }

 private:
  uint64_t parameters_at_;
  std::unique_ptr<device::Buffer> buffer_, records_;
};

/// The host's side of the device memory that rewrite/save_area.h lays out, for one run and its slices.
class SaveArea {
 public:
  /// Reserves slots for `saved_blocks` blocks. Throws Refusal if the device has no room.
  SaveArea(device::Device& device, const FixedArea& fixed, ScratchBuffers& scratch, uint64_t grid_blocks,
           uint64_t saved_blocks, uint64_t slot_size);

  /// Before a run, the caller sets the flags, the filter and its tables here. After download() it has the results.
  rewrite::Control& control() { return control_; }

  // To set up a run, call one of the next three functions, and then the three after them in order.
  void start_none();
  /// Starts every block. This is allowed only if no block is restored.
  void start_all() { modes_.clear(); }
  /// Starts the blocks that have not `started`.
  void start_the_rest(const std::vector<bool>& started);
  /// Uploads blocks to restore. `pack` fills the slot and the saved lanes of each, and is called from several threads.
  void restore(std::span<const uint64_t> blocks,
               const std::function<void(size_t nth, rewrite::DirectoryEntry& entry, std::span<std::byte> slot)>& pack);
  /// Uploads a table that generated code reads, and returns its address.
  device::Address put_table(ScratchBuffers::Use use, ByteView bytes);
  void upload(ByteView parameters);

  void launch(device::Module& shadow, std::string_view kernel, const LaunchShape& shape, ByteView parameters);
  void request_stop();

  // The functions from here on are for after a run.
  void download();
  /// Marks the blocks that were to start, and did not defer themselves.
  void note_started(std::vector<bool>& started);
  /// How many of the blocks before this one deferred themselves.
  uint64_t deferred_before(uint64_t block) const;
  /// Sets up the next run, except for upload(). The `saved` blocks are restored from the slots that they are in, and
  /// deferred blocks either start or are left for a later run.
  void prepare_relaunch(std::span<const rewrite::DirectoryEntry* const> saved, bool start_deferred = true);
  /// The directory is empty if nothing was saved.
  const std::vector<rewrite::DirectoryEntry>& directory() const { return directory_; }
  /// Downloads the slots of these entries. `unpack` is called from several threads.
  void read_slots(std::span<const rewrite::DirectoryEntry* const> entries,
                  const std::function<void(size_t nth, ByteView slot)>& unpack);
  void scrub();

 private:
  void skip_past_the_grid();
  void fill_modes(uint32_t word);
  uint32_t first_fresh() const;
  void make_directory();
  rewrite::DirectoryEntry& enter(uint64_t block);
  device::Address slot(size_t index) const { return first_slot_ + index * slot_size_; }

  device::Device& device_;
  const FixedArea& fixed_;
  ScratchBuffers& scratch_;
  uint64_t grid_blocks_, slot_size_;
  device::Address first_slot_ = 0;
  bool directory_is_blank_ = false, restores_ = false;
  rewrite::Control control_;
  // A launch that never stops needs neither of these. When they are empty, all blocks start and none is saved.
  std::vector<uint32_t> modes_;
  std::vector<rewrite::DirectoryEntry> directory_;
  std::shared_ptr<BlockQueue> queue_;  ///< null unless the shadow's module is a SparseLauncher
};

}  // namespace warpstop::preempt
