#include "runtime/preempt/shadows.h"

#include <algorithm>

namespace warpstop::preempt {

const LoadedShadow& ShadowCache::get(const std::vector<rewrite::Trap>& traps,
                                     const std::set<rewrite::ResumePoint>& resume_points) {
  constexpr size_t kMostShadows = 8;
  std::set<rewrite::ResumePoint> landings = resume_points;
  if (const auto cached = std::ranges::find(recent_, traps, &LoadedShadow::traps); cached != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, cached);
    const auto& known = cached->shadow.landings;
    if (std::ranges::all_of(resume_points, [&](rewrite::ResumePoint point) { return known.contains(point); }))
      return *cached;
    for (const auto& [point, landing] : known) landings.insert(point);
    recent_.pop_front();
  }

  LoadedShadow made{traps, rewrite::make_shadow(target_, traps, landings, variant_)};
  made.module = device_.load(cubin::Cubin::parse(std::move(made.shadow.image)));
  made.resident_blocks = made.module->resident_blocks(target_.program.kernel.name, target_.shape);
  if (made.resident_blocks == 0) throw Refusal("the device cannot launch it with this shape");
  if (recent_.size() == kMostShadows) recent_.pop_back();
  return recent_.emplace_front(std::move(made));
}

}  // namespace warpstop::preempt
