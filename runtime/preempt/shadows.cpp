#include "runtime/preempt/shadows.h"

#include <algorithm>

namespace warpstop::preempt {
namespace {

/// A multiprocessor takes back each warp's registers as it exits, and starts a block as soon as it has room. So it may
/// hold more blocks than the driver's occupancy says. The sizes here are the largest of any supported GPU.
uint32_t most_blocks_on_multiprocessor(const rewrite::ShadowSpec& spec) {
  constexpr uint32_t kBlocks = 32, kWarps = 64, kRegisters = 64 << 10, kSharedBytes = 228 << 10;
  const std::set<uint32_t>& limits = spec.analysis.register_limits;
  const uint32_t registers = std::min(spec.linked.kernel.registers, limits.empty() ? UINT32_MAX : *limits.begin());
  const uint32_t warps = std::min(kWarps, kRegisters / kWarpSize / std::max(registers, 1U));
  const uint32_t stragglers = warps - std::min(warps, spec.shape.warps_per_block());
  return std::min({kBlocks, stragglers + 1, kSharedBytes / std::max(spec.slot.shared_bytes, 1U)});
}

}  // namespace

LoadedShadow ShadowCache::load(const device::Launch& launch, const std::vector<rewrite::Trap>& traps,
                               const std::set<rewrite::ResumePoint>& resume_stubs) const {
  LoadedShadow made{traps, rewrite::make_shadow(spec_, traps, resume_stubs, variant_)};
  made.module = launch.device->load(cubin::Cubin::parse(std::move(made.shadow.image)));
  made.resident_blocks = made.module->resident_blocks(launch.kernel, launch.shape);
  made.holds_fewer =
      !variant_.keep_occupancy && made.resident_blocks < launch.module->resident_blocks(launch.kernel, launch.shape);
  made.most_blocks =
      std::max(made.resident_blocks, most_blocks_on_multiprocessor(spec_) * launch.device->describe().multiprocessors);
  return made;
}

uint64_t ShadowCache::bytes() const {
  uint64_t total = 0;
  for (const LoadedShadow& loaded : recent_) total += 2 * loaded.module->cubin()->image().size();
  return total;
}

void ShadowCache::keep_occupancy() {
  variant_.keep_occupancy = true;
  recent_.clear();
}

const LoadedShadow& ShadowCache::get(const device::Launch& launch, const std::vector<rewrite::Trap>& traps,
                                     const std::set<rewrite::ResumePoint>& resume_points, uint64_t under_way) {
  constexpr size_t kMostShadows = 8;
  const auto is_too_large = [&](const LoadedShadow& shadow) {
    return shadow.holds_fewer && shadow.resident_blocks < under_way;
  };
  if (std::ranges::any_of(recent_, is_too_large)) keep_occupancy();
  std::set<rewrite::ResumePoint> resume_stubs = resume_points;
  if (const auto cached = std::ranges::find(recent_, traps, &LoadedShadow::traps); cached != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, cached);
    const auto& known = cached->shadow.resume_stubs;
    if (std::ranges::all_of(resume_points, [&](rewrite::ResumePoint point) { return known.contains(point); }))
      return *cached;
    for (const auto& [point, resume_stub] : known) resume_stubs.insert(point);
    recent_.pop_front();
  }

  LoadedShadow made = load(launch, traps, resume_stubs);
  if (is_too_large(made)) {
    keep_occupancy();
    made = load(launch, traps, resume_stubs);
  }
  // If all blocks of the original run at once they may wait for each other, so all of the shadow's must too.
  const uint64_t blocks = launch.shape.grid.volume();
  if (made.resident_blocks < blocks && blocks <= launch.module->resident_blocks(launch.kernel, launch.shape)) {
    keep_occupancy();
    made = load(launch, traps, resume_stubs);
    if (made.resident_blocks < blocks) throw Refusal("its blocks would no longer all fit on the device at once");
  }
  if (made.resident_blocks == 0) throw Refusal("the device cannot launch it with this shape");
  if (recent_.size() == kMostShadows) recent_.pop_back();
  return recent_.emplace_front(std::move(made));
}

}  // namespace warpstop::preempt
