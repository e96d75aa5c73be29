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

  /// Adds a BlockRecord for each block, and tells where. Throws Refusal if the device has no room.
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
  /// Makes room for so many blocks to be saved. Throws Refusal if the device has no room.
  SaveArea(device::Device& device, const FixedArea& fixed, ScratchBuffers& scratch, uint64_t grid_blocks,
           uint64_t saved_blocks, uint64_t slot_size);

  /// Before a run, the caller sets the flags, the filter and its tables here. After download() it has the results.
  rewrite::Control& control() { return control_; }

  // Setting up a run, in this order, with one of the first three.
  void start_none();
  /// Only if none is restored.
  void start_all();
  /// Has the blocks start that are false here.
  void start_the_rest(const std::vector<bool>& started);
  /// Has blocks restored. `pack` fills the slot and the saved lanes of each, and is called for several at once.
  void restore(std::span<const uint64_t> blocks,
               const std::function<void(size_t nth, rewrite::DirectoryEntry& entry, std::span<std::byte> slot)>& pack);
  /// Puts data that generated code reads on the device, and tells where.
  device::Address put_table(ScratchBuffers::Use use, ByteView bytes);
  void upload(ByteView parameters);

  void launch(device::Module& shadow, std::string_view kernel, const LaunchShape& shape, ByteView parameters);
  void request_stop();

  // After a run.
  void download();
  /// Marks the blocks that were to start, and did not defer themselves.
  void note_started(std::vector<bool>& started);
  /// How many of the blocks before this one deferred themselves.
  uint64_t deferred_before(uint64_t block) const;
  /// Sets up the next run, but for upload(): these entries' blocks are restored from where they lie, and the deferred
  /// ones start or are left for a later run.
  void prepare_relaunch(std::span<const rewrite::DirectoryEntry* const> saved, bool start_deferred = true);
  /// Empty if nothing was saved.
  const std::vector<rewrite::DirectoryEntry>& directory() const { return directory_; }
  /// `unpack` is called for several at once.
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
  bool directory_is_there_ = false, restores_ = false;
  rewrite::Control control_;
  // A launch that never stops needs neither of these on the host. Empty, they mean that all start and none is saved.
  std::vector<uint32_t> modes_;
  std::vector<rewrite::DirectoryEntry> directory_;
  std::shared_ptr<BlockQueue> queue_;  ///< null unless the device takes one
};

}  // namespace warpstop::preempt
