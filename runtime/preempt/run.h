#pragma once

#include "runtime/preempt/cache.h"

namespace warpstop::preempt {

/// One trip of a launch from its Stop to the device, and back.
class Run {
 public:
  /// Puts the state on the device. If this throws, nothing has run and the stop is intact.
  Run(const device::Launch& launch, PreparedKernel& kernel, Room& room, state::Stop& stop, const Plan& plan);

  SaveArea& area() { return area_; }
  const LoadedShadow& shadow() const { return shadow_; }

  /// Once the area is downloaded: brings the stop up to date.
  Outcome collect();

 private:
  struct Fetched;

  std::vector<uint64_t> chosen_blocks() const;
  uint32_t chosen_warps(uint64_t block) const;
  bool holds_warps() const;
  std::set<rewrite::ResumePoint> resume_points() const;
  SaveArea make_room(const device::Launch& launch, const FixedArea& fixed, Room& room) const;

  std::vector<const rewrite::DirectoryEntry*> saved_entries() const;
  std::vector<Fetched> arrange_blocks(std::span<const rewrite::DirectoryEntry* const> saved);
  void unpack(const rewrite::DirectoryEntry& entry, ByteView slot, Fetched& into) const;

  const rewrite::Target& target_;
  state::Stop& stop_;
  const Plan& plan_;
  const std::vector<uint64_t> restored_;
  const bool holds_warps_;
  const LoadedShadow& shadow_;
  SaveArea area_;
};

}  // namespace warpstop::preempt
