#include "runtime/preempt/checkpoint.h"

#include <algorithm>

#include "runtime/preempt/original_module.h"

namespace warpstop::preempt {
namespace {

class HostCheckpoint : public device::Checkpoint {
 public:
  HostCheckpoint(device::Memory& memory, std::span<const device::Range> ranges) : memory_(memory) {
    constexpr uint64_t kLargestPiece = 16 << 20;
    for (const device::Range& range : ranges) {
      for (uint64_t offset = 0; offset < range.size; offset += kLargestPiece) {
        Piece& piece = pieces_.emplace_back(Piece{range, offset, Bytes(std::min(kLargestPiece, range.size - offset))});
        memory_.read(piece.start(), piece.data);
      }
    }
  }

  void restore() override {
    for (const Piece& piece : pieces_) {
      if (has_changed(piece)) memory_.write(piece.start(), piece.data);
    }
  }

  std::optional<device::Mismatch> compare() override {
    std::optional<device::Mismatch> mismatch;
    for (const Piece& piece : pieces_) {
      if (!has_changed(piece)) continue;
      for (size_t i = 0; i < present_.size(); ++i) {
        const auto found = std::to_integer<uint8_t>(present_[i]), saved = std::to_integer<uint8_t>(piece.data[i]);
        if (found == saved) continue;
        if (!mismatch) mismatch = {piece.range, piece.offset + i, found, saved};
        ++mismatch->bytes;
      }
    }
    return mismatch;
  }

  void catch_up(const Seen& seen) override {
    for (Piece& piece : pieces_) {
      if (!has_changed(piece)) continue;
      if (seen) seen(piece.start(), piece.data, present_);
      std::memcpy(piece.data.data(), present_.data(), present_.size());
    }
  }

 private:
  struct Piece {
    device::Range range;
    uint64_t offset;
    Bytes data;

    device::Address start() const { return range.start + offset; }
  };

  bool has_changed(const Piece& piece) {
    present_.resize(piece.data.size());
    memory_.read(piece.start(), present_);
    return std::memcmp(present_.data(), piece.data.data(), present_.size()) != 0;
  }

  device::Memory& memory_;
  std::vector<Piece> pieces_;
  Bytes present_;  ///< the present contents of the piece that was read last
};

}  // namespace

std::vector<device::Range> memory_of(const Execution& execution) {
  std::vector<device::Range> ranges = execution.program_allocations();
  std::ranges::copy(OriginalModule(execution.launch()).variables(), std::back_inserter(ranges));
  return ranges;
}

std::unique_ptr<device::Checkpoint> checkpoint_on_host(device::Memory& memory, std::span<const device::Range> ranges) {
  return std::make_unique<HostCheckpoint>(memory, ranges);
}

std::unique_ptr<device::Checkpoint> make_checkpoint(device::Device& device, std::span<const device::Range> ranges) {
  std::unique_ptr<device::Checkpoint> on_device = device.checkpoint(ranges);
  return on_device ? std::move(on_device) : checkpoint_on_host(device, ranges);
}

std::unique_ptr<device::Checkpoint> checkpoint_or_refuse(device::Device& device,
                                                         std::span<const device::Range> ranges) {
  try {
    return make_checkpoint(device, ranges);
  } catch (const std::exception& error) {
    throw Refusal("its memory could not be copied ({})", error.what());
  }
}

}  // namespace warpstop::preempt
