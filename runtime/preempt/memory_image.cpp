#include "runtime/preempt/memory_image.h"

#include <algorithm>

#include "runtime/preempt/originals.h"

namespace warpstop::preempt {
namespace {

bool same_bytes(ByteView a, ByteView b) { return std::memcmp(a.data(), b.data(), a.size()) == 0; }

}  // namespace

MemoryImage::MemoryImage(const device::Launch& launch) : device_(launch.device) {
  for (const std::vector<device::Range>& ranges : {device_->allocations(), Originals(launch).variables()}) {
    for (const device::Range& range : ranges) pieces_.push_back({range, Bytes(range.size)});
  }
  refresh();
}

void MemoryImage::refresh() {
  for (Piece& piece : pieces_) device_->read(piece.range.start, piece.data);
}

void MemoryImage::restore(const MemoryImage& present) const {
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if (!same_bytes(pieces_[i].data, present.pieces_[i].data)) device_->write(pieces_[i].range.start, pieces_[i].data);
  }
}

std::optional<std::string> MemoryImage::difference_from(const MemoryImage& expected) const {
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const Bytes &found = pieces_[i].data, &wanted = expected.pieces_[i].data;
    if (same_bytes(found, wanted)) continue;
    const auto [at, other] = std::ranges::mismatch(found, wanted);
    return fmt::format("byte {} of the {} at {:#x} is {:#04x}, not {:#04x}", at - found.begin(), found.size(),
                       pieces_[i].range.start, std::to_integer<unsigned>(*at), std::to_integer<unsigned>(*other));
  }
  return std::nullopt;
}

}  // namespace warpstop::preempt
