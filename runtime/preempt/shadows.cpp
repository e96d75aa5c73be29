#include "runtime/preempt/shadows.h"

#include <algorithm>
#include <string>

#include "runtime/preempt/shadow_store.h"
#include "support/text.h"

namespace warpstop::preempt {
namespace {

/// A multiprocessor takes back each warp's registers as it exits, and starts a block as soon as it has room. So it may
/// hold more blocks than the driver's occupancy says.
uint32_t most_blocks_on_multiprocessor(const rewrite::ShadowSpec& spec) {
  using sass::Limits;
  const std::set<uint32_t>& limits = spec.analysis.register_limits;
  const uint32_t registers = std::min(spec.linked.kernel.registers, limits.empty() ? UINT32_MAX : *limits.begin());
  const uint32_t warps = std::min(Limits::kWarps, Limits::kRegisters / kWarpSize / std::max(registers, 1U));
  const uint32_t stragglers = warps - std::min(warps, spec.shape.warps_per_block());
  return std::min({Limits::kBlocks, stragglers + 1, Limits::kSharedBytes / std::max(spec.slot.shared_bytes, 1U)});
}

/// Returns none for generated code that belongs to no single instruction of the kernel.
std::optional<rewrite::KernelOffset> original_offset(const rewrite::LinkedKernel& linked, const rewrite::Shadow& shadow,
                                                     rewrite::ShadowOffset in_shadow) {
  if (const auto same = static_cast<rewrite::KernelOffset>(in_shadow); same < linked.size()) return same;
  for (const auto& [original, displaced] : shadow.displaced) {
    if (displaced == in_shadow) return original;
  }
  const auto after = shadow.trampoline_sites.upper_bound(in_shadow);
  return after == shadow.trampoline_sites.begin() ? std::nullopt : std::prev(after)->second;
}

uint64_t nodes_in(const rewrite::Condition& condition) {
  uint64_t count = 1;
  for (const rewrite::Condition& operand : condition.operands) count += nodes_in(operand);
  return count;
}

/// Once it is loaded, the image is in the driver and on the device as well.
uint64_t bytes_held_by(const LoadedShadow& loaded) {
  constexpr uint64_t kCopiesOfImage = 3, kBytesOfMapNode = 64;
  const rewrite::Shadow& shadow = loaded.shadow;
  uint64_t total =
      kCopiesOfImage * shadow.image.size() + std::span(shadow.resume_table).size_bytes() +
      kBytesOfMapNode * (shadow.resume_stubs.size() + shadow.displaced.size() + shadow.trampoline_sites.size());
  for (const rewrite::Trap& trap : loaded.traps) {
    total += sizeof trap + (trap.condition ? nodes_in(*trap.condition) * sizeof(rewrite::Condition) : 0);
  }
  return total;
}

}  // namespace

LoadedShadow ShadowCache::load(const device::Launch& launch, const std::vector<rewrite::Trap>& traps,
                               const std::set<rewrite::ResumePoint>& resume_stubs, uint32_t stack_top) const {
  rewrite::Variant variant = variant_;
  variant.stack_top = stack_top;
  // Added stubs are for the places where one stop found its warps, which no later run is likely to repeat.
  LoadedShadow made{traps, store_ && resume_stubs.empty() ? store_->shadow(spec_, traps, variant)
                                                          : rewrite::make_shadow(spec_, traps, resume_stubs, variant)};
  made.stack_top = stack_top;
  made.bytes = bytes_held_by(made);
  made.has_added_stubs = !resume_stubs.empty();
  made.module = launch.device->load(cubin::Cubin::parse(std::move(made.shadow.image)));
  made.resident_blocks = made.module->resident_blocks(launch.kernel, launch.shape);
  made.original_blocks = launch.module->resident_blocks(launch.kernel, launch.shape);
  made.holds_fewer = !variant_.keep_occupancy && made.resident_blocks < made.original_blocks;
  made.most_blocks =
      std::max(made.resident_blocks, most_blocks_on_multiprocessor(spec_) * launch.device->describe().multiprocessors);
  return made;
}

uint64_t ShadowCache::bytes() const {
  uint64_t total = 0;
  for (const LoadedShadow& loaded : recent_) total += loaded.bytes;
  return total;
}

void ShadowCache::keep_occupancy() {
  variant_.keep_occupancy = true;
  recent_.clear();
}

const LoadedShadow& ShadowCache::get(const device::Launch& launch, const std::vector<rewrite::Trap>& traps,
                                     const std::set<rewrite::ResumePoint>& resume_points, uint64_t under_way,
                                     uint32_t stack_top) {
  constexpr size_t kMostShadows = 8;
  const auto splits_grid = [&, blocks = launch.shape.grid.volume()](const LoadedShadow& shadow) {
    return shadow.resident_blocks < blocks && blocks <= shadow.original_blocks;
  };
  const auto is_too_large = [&](const LoadedShadow& shadow) {
    return shadow.holds_fewer && (shadow.resident_blocks < under_way || splits_grid(shadow));
  };
  const auto checked = [&](const LoadedShadow& shadow) -> const LoadedShadow& {
    if (splits_grid(shadow) && spec_.blocks_may_wait())
      throw Refusal("its blocks would no longer all fit on the device at once");
    if (shadow.resident_blocks == 0) throw Refusal("the device cannot launch it with this shape");
    return shadow;
  };
  if (std::ranges::any_of(recent_, is_too_large)) keep_occupancy();
  const auto is_wanted = [&](const LoadedShadow& each) { return each.stack_top == stack_top && each.traps == traps; };
  const auto serves = [&](const LoadedShadow& shadow) {
    const auto has_stub = [&](rewrite::ResumePoint point) { return shadow.shadow.resume_stubs.contains(point); };
    if (!is_wanted(shadow)) return false;
    return resume_points.empty() ? !shadow.has_added_stubs : std::ranges::all_of(resume_points, has_stub);
  };
  if (const auto cached = std::ranges::find_if(recent_, serves); cached != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, cached);
    return checked(*cached);
  }
  std::set<rewrite::ResumePoint> resume_stubs = resume_points;
  const auto outgrown = std::ranges::find_if(
      recent_, [&](const LoadedShadow& shadow) { return shadow.has_added_stubs && is_wanted(shadow); });
  if (outgrown != recent_.end() && !resume_points.empty()) {
    for (const auto& [point, resume_stub] : outgrown->shadow.resume_stubs) resume_stubs.insert(point);
    recent_.erase(outgrown);
  }

  LoadedShadow made = load(launch, traps, resume_stubs, stack_top);
  if (is_too_large(made)) {
    keep_occupancy();
    made = load(launch, traps, resume_stubs, stack_top);
  }
  if (recent_.size() == kMostShadows) recent_.pop_back();
  return checked(recent_.emplace_front(std::move(made)));
}

device::Fault in_original_code(const device::Fault& fault, const rewrite::LinkedKernel& linked,
                               const rewrite::Shadow& shadow) {
  if (!fault.address) return fault;
  const auto offset = original_offset(linked, shadow, rewrite::ShadowOffset{fault.address->offset});
  std::string message = fault.what();
  const std::string place = fmt::format("at {}+{:#x},", printable(linked.kernel.name), fault.address->offset);
  if (const size_t found = message.rfind(place); found != std::string::npos) {
    message.replace(found, place.size(),
                    offset ? fmt::format("at {},", linked.describe(*offset)) : "in code that warpstop added,");
  }
  device::Fault translated("{}", message);
  translated.kind = fault.kind;
  translated.thread = fault.thread;
  if (offset) translated.address = linked.address_at(*offset);
  return translated;
}

}  // namespace warpstop::preempt
