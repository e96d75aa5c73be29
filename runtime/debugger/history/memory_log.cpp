#include "runtime/debugger/history/memory_log.h"

#include <algorithm>
#include <set>

#include "runtime/preempt/checkpoint.h"

namespace warpstop::debugger {
namespace {

constexpr uint64_t kLogPage = 1024;
// Up to here, fetching memory once is quicker than allocating a copy on the device.
constexpr uint64_t kMostFetchedWhole = 1 << 20;

/// Adds a patch for each run of pages that differ.
void note_changes(device::Address address, ByteView known, ByteView present, std::vector<MemoryPatch>& patches) {
  const auto differs = [&](uint64_t at) {
    return std::memcmp(&known[at], &present[at], std::min(kLogPage, known.size() - at)) != 0;
  };
  for (uint64_t at = 0; at < known.size(); at += kLogPage) {
    if (!differs(at)) continue;
    const uint64_t first = at;
    while (at < known.size() && differs(at)) at += kLogPage;
    const uint64_t size = std::min(at, known.size()) - first;
    const ByteView before = known.subspan(first, size), after = present.subspan(first, size);
    patches.push_back({address + first, {before.begin(), before.end()}, {after.begin(), after.end()}});
  }
}

}  // namespace

void undo(device::Memory& memory, std::span<const MemoryPatch* const> patches) {
  for (const MemoryPatch* patch : patches) {
    std::byte first{};
    memory.read(patch->address, {&first, 1});
  }
  for (size_t left = patches.size(); left > 0; --left) {
    const MemoryPatch* patch = patches[left - 1];
    Bytes present(patch->after.size());
    memory.read(patch->address, present);
    if (std::memcmp(present.data(), patch->after.data(), present.size()) == 0) {
      memory.write(patch->address, patch->before);
      continue;
    }
    for (size_t i = 0; i < present.size(); ++i) {
      if (patch->before[i] != patch->after[i]) present[i] = patch->before[i];
    }
    memory.write(patch->address, present);
  }
}

void MemoryLog::start(std::vector<device::Range> ranges) {
  const bool again = checkpoint_ && ranges == ranges_;
  if (again && !provisional_) return checkpoint_->catch_up(nullptr);
  clear();
  ranges_ = std::move(ranges);
  for (const device::Range& range : ranges_) size_ += range.size;
  provisional_ = !again && size_ <= kMostFetchedWhole;
  checkpoint_ =
      provisional_ ? preempt::checkpoint_on_host(device_, ranges_) : preempt::make_checkpoint(device_, ranges_);
}

std::vector<MemoryPatch> MemoryLog::changes(std::span<const device::Range> live) {
  // Another thread may have freed some, and a comparison on the device would then fault.
  const std::set<device::Range> present_ranges(live.begin(), live.end());
  if (!std::ranges::all_of(ranges_, [&](device::Range range) { return present_ranges.contains(range); })) {
    throw Error("the program freed some of its device memory");
  }
  std::vector<MemoryPatch> patches;
  checkpoint_->catch_up(
      [&](device::Address start, ByteView saved, ByteView present) { note_changes(start, saved, present, patches); });
  return patches;
}

void MemoryLog::clear() {
  checkpoint_.reset();
  size_ = 0;
}

}  // namespace warpstop::debugger
