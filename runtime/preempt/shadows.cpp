#include "runtime/preempt/shadows.h"

#include <algorithm>

namespace warpstop::preempt {

LoadedShadow ShadowCache::load(const device::Launch& launch, const std::vector<rewrite::Trap>& traps,
                               const std::set<rewrite::ResumePoint>& landings) const {
  LoadedShadow made{traps, rewrite::make_shadow(target_, traps, landings, variant_)};
  made.module = launch.device->load(cubin::Cubin::parse(std::move(made.shadow.image)));
  made.resident_blocks = made.module->resident_blocks(launch.kernel, launch.shape);
  return made;
}

void ShadowCache::keep_occupancy() {
  variant_.keep_occupancy = true;
  recent_.clear();
}

const LoadedShadow& ShadowCache::get(const device::Launch& launch, const std::vector<rewrite::Trap>& traps,
                                     const std::set<rewrite::ResumePoint>& resume_points, uint64_t under_way) {
  constexpr size_t kMostShadows = 8;
  const auto is_too_large = [&](const LoadedShadow& shadow) {
    return !variant_.keep_occupancy && shadow.resident_blocks < under_way &&
           shadow.resident_blocks < launch.module->resident_blocks(launch.kernel, launch.shape);
  };
  if (std::ranges::any_of(recent_, is_too_large)) keep_occupancy();
  std::set<rewrite::ResumePoint> landings = resume_points;
  if (const auto cached = std::ranges::find(recent_, traps, &LoadedShadow::traps); cached != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, cached);
    const auto& known = cached->shadow.landings;
    if (std::ranges::all_of(resume_points, [&](rewrite::ResumePoint point) { return known.contains(point); }))
      return *cached;
    for (const auto& [point, landing] : known) landings.insert(point);
    recent_.pop_front();
  }

  LoadedShadow made = load(launch, traps, landings);
  if (is_too_large(made)) {
    keep_occupancy();
    made = load(launch, traps, landings);
  }
  // If all blocks of the original run at once they may wait for each other, so all of the shadow's must too.
  const uint64_t blocks = launch.shape.grid.volume();
  if (made.resident_blocks < blocks && blocks <= launch.module->resident_blocks(launch.kernel, launch.shape)) {
    keep_occupancy();
    made = load(launch, traps, landings);
    if (made.resident_blocks < blocks) throw Refusal("its blocks would no longer all fit on the device at once");
  }
  if (made.resident_blocks == 0) throw Refusal("the device cannot launch it with this shape");
  if (recent_.size() == kMostShadows) recent_.pop_back();
  return recent_.emplace_front(std::move(made));
}

}  // namespace warpstop::preempt
