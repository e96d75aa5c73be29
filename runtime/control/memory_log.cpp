#include "runtime/control/memory_log.h"

#include <algorithm>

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

void MemoryLog::visit_suspects(const std::function<void(device::Address, std::span<std::byte>)>& visit) {
  const std::optional<std::vector<device::Range>> changed = detector_ ? detector_->catch_up() : std::nullopt;
  auto range = ranges_.begin();
  uint64_t position = 0;
  for (const device::Range& part : changed ? *changed : ranges_) {
    for (; !range->contains(part.start, part.size); ++range) position += range->size;
    visit(part.start, std::span(copy_).subspan(position + (part.start - range->start), part.size));
  }
}

void MemoryLog::start(std::vector<device::Range> ranges) {
  const auto fetch = [&](device::Address from, std::span<std::byte> to) { device_.read(from, to); };
  const bool again = ranges == ranges_;
  if (again && detector_) return visit_suspects(fetch);
  detector_.reset();
  ranges_ = std::move(ranges);
  uint64_t total = 0;
  for (const device::Range& range : ranges_) total += range.size;
  copy_.resize(total);
  present_.resize(std::min(total, kLogPiece));
  // Made before the copy, so that it knows of whatever is written while that is fetched.
  std::unique_ptr<device::Checkpoint> detector = again ? device_.checkpoint(ranges_) : nullptr;
  visit_suspects(fetch);
  detector_ = std::move(detector);
}

std::vector<MemoryPatch> MemoryLog::changes() {
  std::vector<MemoryPatch> patches;
  visit_suspects([&](device::Address start, std::span<std::byte> known) {
    for (uint64_t done = 0; done < known.size(); done += kLogPiece) {
      const std::span<std::byte> present = std::span(present_).first(std::min(kLogPiece, known.size() - done));
      device_.read(start + done, present);
      note_changes(start + done, known.subspan(done, present.size()), present, patches);
    }
  });
  return patches;
}

void MemoryLog::clear() {
  detector_.reset();
  ranges_.clear();
  copy_ = Bytes();
  present_ = Bytes();
}

}  // namespace warpstop::control
