#pragma once

#include "runtime/preempt/cache.h"

namespace warpstop::preempt {

/// One trip of a launch from its Stop to the device, and back.
class Run {
 public:
  /// Puts the state on the device. If this throws, nothing has run and the stop is intact. `untouched` is a
  /// promise that no block has started, which saves looking at each.
  Run(const device::Launch& launch, PreparedKernel& kernel, Room& room, state::Stop& stop, const Plan& plan,
      bool untouched);

  SaveArea& area() { return area_; }
  const LoadedShadow& shadow() const { return shadow_; }

  // Once the area is downloaded.
  /// Sets the area up to go on with no trip through the host, if that can be done. Hits are lost, and the stop is out
  /// of date until collect().
  bool turn_around();
  /// Brings the stop up to date.
  Outcome collect();
  /// After collect() has run out of memory: as turn_around(), but it fails only for a selection. The stop's blocks are
  /// dropped, since the device has them all.
  bool go_on_uncollected();

 private:
  struct Fetched;

  std::vector<uint64_t> chosen_blocks() const;
  uint32_t chosen_warps(uint64_t block) const;
  bool holds_warps() const;
  std::set<rewrite::ResumePoint> resume_points() const;
  SaveArea make_room(const device::Launch& launch, const FixedArea& fixed, Room& room, bool untouched);

  std::vector<const rewrite::DirectoryEntry*> saved_entries() const;
  void ready_records(std::span<const rewrite::DirectoryEntry* const> saved);
  std::vector<Fetched> arrange_blocks(std::span<const rewrite::DirectoryEntry* const> saved);
  void unpack(const rewrite::DirectoryEntry& entry, ByteView slot, Fetched& into) const;

  device::Memory& memory_;
  const rewrite::Target& target_;
  state::Stop& stop_;
  const Plan& plan_;
  const std::vector<uint64_t> restored_;
  const bool holds_warps_;
  const LoadedShadow& shadow_;
  bool starts_the_rest_ = false;  ///< no block that has yet to start was told to skip
  SaveArea area_;
};

}  // namespace warpstop::preempt
