#pragma once

#include <functional>
#include <map>
#include <utility>

#include "runtime/device/device.h"

namespace warpstop::preempt {

/// Throws Refusal if the device has no room.
std::unique_ptr<device::Buffer> allocate_for_save_area(const std::shared_ptr<device::Device>& device, uint64_t size);

/// The memory that a run needs whatever its kernel. Allocating is slow, and freeing waits for the whole device, so one
/// ScratchBuffers serves launch after launch.
class ScratchBuffers {
 public:
  /// Each has a buffer of its own.
  enum class Use : uint8_t { kSlots, kResumeTable, kReadable };

  /// A directory with no block in it, at the start of the slots' buffer.
  struct BlankDirectory {
    uint64_t entries = 0, slot_size = 0;

    bool operator==(const BlankDirectory&) const = default;
  };

  explicit ScratchBuffers(std::shared_ptr<device::Device> device) : device_(std::move(device)) {}

  /// Moves the buffer, and loses its contents, only if it is too small. Throws Refusal if the device has no room.
  device::Address reserve(Use use, uint64_t size);
  /// Empty if nothing is reserved.
  device::Range range(Use use) const;
  std::vector<device::Range> ranges() const;
  /// Gives back what is too large to withhold from the program between launches.
  void trim();
  /// Gives back all its device memory. Only between runs.
  void clear();

  /// Most launches never stop, and leave the directory as the next one wants it. Taking it clears the note.
  void leave(BlankDirectory directory) { left_ = directory; }
  bool take(BlankDirectory directory) { return std::exchange(left_, std::nullopt) == directory; }

  /// These carry pieces of device memory, all of one size and in address order, from and to the host. Large amounts are
  /// shared out among threads, so the function must be safe to call for different pieces at once. Writing may also
  /// overwrite the gaps between pieces.
  void write(std::span<const device::Address> pieces, uint64_t size,
             const std::function<void(size_t piece, std::span<std::byte> bytes)>& fill);
  void read(std::span<const device::Address> pieces, uint64_t size,
            const std::function<void(size_t piece, ByteView bytes)>& take);

 private:
  using Carry = std::function<void(size_t first, size_t end, std::span<std::byte> staging)>;
  void in_batches(std::span<const device::Address> pieces, uint64_t size, const Carry& carry);

  std::shared_ptr<device::Device> device_;
  std::map<Use, std::unique_ptr<device::Buffer>> buffers_;
  std::optional<BlankDirectory> left_;
  std::shared_ptr<std::byte[]> staging_;
  uint64_t staging_size_ = 0;
};

}  // namespace warpstop::preempt
