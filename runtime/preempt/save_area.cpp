#include "runtime/preempt/save_area.h"

#include <algorithm>

namespace warpstop::preempt {
namespace {

using rewrite::BlockMode;
using rewrite::Control;
using rewrite::DirectoryEntry;

constexpr unsigned kModesPerWord = 16;
constexpr uint32_t kAllSkip = 0x55555555;
static_assert(static_cast<uint32_t>(BlockMode::kSkip) == 1);

template <typename Allocate>
auto or_refuse(uint64_t size, Allocate allocate) {
  try {
    return allocate();
  } catch (const Error& error) {
    throw Refusal("there is no room for its save area of {} MiB ({})", divide_up(size, 1 << 20), error.what());
  }
}

}  // namespace

SaveArea::SaveArea(std::shared_ptr<device::Device> device, uint64_t grid_blocks, size_t parameter_size)
    : device_(std::move(device)),
      modes_(divide_up(grid_blocks, kModesPerWord)),
      parameters_at_(round_up(sizeof(Control) + 4 * modes_.size(), 256)),
      fixed_(or_refuse(parameters_at_, [&] { return device::Buffer(device_, parameters_at_ + parameter_size); })) {}

void SaveArea::reserve(std::optional<device::Buffer>& buffer, uint64_t size) {
  if (buffer && buffer->range().size >= size) return;
  buffer.reset();
  or_refuse(size, [&] { buffer.emplace(device_, size); });
}

void SaveArea::reset(uint64_t blocks, uint64_t slot_size) {
  slot_size_ = slot_size;
  // One entry stays free, so that every search ends.
  directory_.assign(blocks + 1, {});
  const uint64_t directory_size = round_up(std::span(directory_).size_bytes(), 256);
  reserve(slots_, directory_size + directory_.size() * slot_size);
  for (size_t i = 0; i < directory_.size(); ++i) directory_[i].slot = slots_->start() + directory_size + i * slot_size;
  std::ranges::fill(modes_, kAllSkip);
  control_ = {.capacity = static_cast<uint32_t>(directory_.size()),
              .spread = static_cast<uint32_t>(divide_up(uint64_t{1} << 32, directory_.size())),
              .directory = slots_->start()};
}

void SaveArea::set_mode(uint64_t block, BlockMode mode) {
  const unsigned shift = 2 * (block % kModesPerWord);
  uint32_t& word = modes_.at(block / kModesPerWord);
  word = (word & ~(3U << shift)) | static_cast<uint32_t>(mode) << shift;
}

BlockMode SaveArea::mode(uint64_t block) const {
  return static_cast<BlockMode>(modes_.at(block / kModesPerWord) >> 2 * (block % kModesPerWord) & 3);
}

void SaveArea::enter(uint64_t block) {
  set_mode(block, BlockMode::kRestore);
  uint32_t index = control_.first_entry(block);
  while (directory_[index].key != 0) index = (index + 1) % control_.capacity;
  directory_[index].key = block + 1;
}

/// Neighbouring slots travel together, since a copy's fixed cost is that of many small slots.
std::vector<std::span<const DirectoryEntry>> SaveArea::runs(const Wanted& wanted) const {
  constexpr uint64_t kMostBytes = 4 << 20;
  std::vector<std::span<const DirectoryEntry>> all;
  for (const DirectoryEntry& entry : directory_) {
    if (entry.key == 0 || !wanted(entry)) continue;
    if (!all.empty() && &all.back().back() + 1 == &entry && all.back().size() * slot_size_ < kMostBytes) {
      all.back() = {all.back().data(), all.back().size() + 1};
    } else {
      all.emplace_back(&entry, 1);
    }
  }
  return all;
}

void SaveArea::write_slots(const std::function<void(uint64_t, std::span<std::byte>)>& pack) {
  for (const auto run : runs([](const DirectoryEntry&) { return true; })) {
    staging_.resize(run.size() * slot_size_);
    for (size_t i = 0; i < run.size(); ++i)
      pack(run[i].key - 1, std::span(staging_).subspan(i * slot_size_, slot_size_));
    device_->write(run.front().slot, staging_);
  }
}

void SaveArea::read_slots(const Wanted& wanted, const std::function<void(const DirectoryEntry&, ByteView)>& unpack) {
  for (const auto run : runs(wanted)) {
    staging_.resize(run.size() * slot_size_);
    device_->read(run.front().slot, staging_);
    for (size_t i = 0; i < run.size(); ++i) unpack(run[i], ByteView(staging_).subspan(i * slot_size_, slot_size_));
  }
}

void SaveArea::set_readable(std::vector<device::Range> ranges) {
  std::ranges::sort(ranges);
  std::vector<uint64_t> bounds;
  for (const device::Range& range : ranges) bounds.insert(bounds.end(), {range.start, range.start + range.size});
  reserve(readable_, round_up(8 * bounds.size() + 1, 4096));
  device_->write(readable_->start(), std::as_bytes(std::span(bounds)));
  control_.allocations = readable_->start();
  control_.allocation_count = ranges.size();
}

void SaveArea::upload(const Control& settings, ByteView parameters) {
  control_.flags = settings.flags;
  control_.filter_lanes = settings.filter_lanes;
  control_.filter_warps = settings.filter_warps;
  control_.filter_block_mask = settings.filter_block_mask;
  control_.filter_block_value = settings.filter_block_value;
  Bytes fixed;
  append(fixed, bytes_of(control_));
  append(fixed, std::as_bytes(std::span(modes_)));
  fixed.resize(parameters_at_);
  append(fixed, parameters);
  device_->write(control(), fixed);
  device_->write(control_.directory, std::as_bytes(std::span(directory_)));
}

void SaveArea::request_stop() {
  try {
    device_->write(control() + offsetof(Control, flags), bytes_of(control_.flags | Control::kStopping));
  } catch (const Error&) {
    // The kernel has just faulted, which the wait for it will report.
  }
}

void SaveArea::download() {
  device_->read(control(), writable_bytes_of(control_));
  // With no flag set, nothing was saved or deferred.
  if (control_.flags == 0) return;
  device_->read(control() + sizeof(Control), std::as_writable_bytes(std::span(modes_)));
  device_->read(control_.directory, std::as_writable_bytes(std::span(directory_)));
}

void SaveArea::scrub() {
  device_->fill(fixed_.range(), 0xee);
  if (slots_) device_->fill(slots_->range(), 0xee);
}

}  // namespace warpstop::preempt
