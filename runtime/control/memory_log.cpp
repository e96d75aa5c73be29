#include "runtime/control/memory_log.h"

#include <algorithm>
#include <ranges>

namespace warpstop::control {
namespace {

constexpr uint64_t kLogPage = 1024, kLogPiece = 4 << 20;

/// Adds a patch for each run of pages that differ, and brings `known` up to date.
void note_changes(device::Address address, std::span<std::byte> known, ByteView present,
                  std::vector<MemoryPatch>& patches) {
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
    std::memcpy(&known[first], after.data(), size);
  }
}

}  // namespace

void undo(device::Memory& memory, std::span<const MemoryPatch* const> patches) {
  for (const MemoryPatch* patch : patches) {
    std::byte first{};
    memory.read(patch->address, {&first, 1});
  }
  for (const MemoryPatch* patch : std::views::reverse(patches)) {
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
  ranges_ = std::move(ranges);
  uint64_t total = 0;
  for (const device::Range& range : ranges_) total += range.size;
  copy_.resize(total);
  present_.resize(std::min(total, kLogPiece));
  std::span<std::byte> rest = copy_;
  for (const device::Range& range : ranges_) {
    device_.read(range.start, rest.first(range.size));
    rest = rest.subspan(range.size);
  }
}

std::vector<MemoryPatch> MemoryLog::changes() {
  std::vector<MemoryPatch> patches;
  std::span<std::byte> rest = copy_;
  for (const device::Range& range : ranges_) {
    for (uint64_t done = 0; done < range.size; done += kLogPiece) {
      const std::span<std::byte> present = std::span(present_).first(std::min(kLogPiece, range.size - done));
      device_.read(range.start + done, present);
      note_changes(range.start + done, rest.first(present.size()), present, patches);
      rest = rest.subspan(present.size());
    }
  }
  return patches;
}

void MemoryLog::clear() {
  ranges_.clear();
  copy_ = Bytes();
  present_ = Bytes();
}

}  // namespace warpstop::control
