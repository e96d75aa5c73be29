#include "instrumentation/rewrite/races/records.h"

#include <algorithm>
#include <bit>

#include "instrumentation/rewrite/checks/terms.h"
#include "instrumentation/rewrite/link/shadow_spec.h"

namespace warpstop::rewrite::races {
namespace {

using namespace terms;

constexpr uint32_t kWarpShift = Entry::kThreadShift + std::countr_zero(kWarpSize);
constexpr uint32_t kHashMask = (1 << Entry::kSiteShift) - 1;

/// Zeros of any width have the hash 0.
Term hash_of_value(const Use& use) {
  constexpr uint32_t kMixer = 0x9e3779b1;
  const sass::Access& access = use.site.access;
  if (use.role != Role::kWrite) return 0U;
  if (use.copied_from) return (low_half(*use.copied_from) * kMixer) >> (32 - Entry::kSiteShift);
  if (access.effect != sass::Access::Effect::kReplace || access.data == sass::RZ) return 0U;
  Term hash = read(access.data);
  if (access.size < 4) hash = std::move(hash) & ((1U << 8 * access.size) - 1);
  for (uint32_t i = 1; i < access.size / 4; ++i) hash = std::move(hash) * kMixer + read(access.data + i);
  // Floats differ in their high bits, and small integers in their low ones.
  return let(std::move(hash),
             [](const Term& all) { return ((all ^ (all >> 16)) * kMixer) >> (32 - Entry::kSiteShift); });
}

}  // namespace

Records::Records(const Survey& of, uint32_t first_word)
    : survey(of),
      block(of.code.spec().shape.block),
      warps(of.code.spec().shape.warps_per_block()),
      shared_end(round_up(shared_bounds(of.code).end, 16)),
      first_word_(first_word),
      releases_(sizeof(BlockClock) + warps * sizeof(WarpClock)),
      acquired_(releases_ + (survey.has_releases ? row_bytes() : 0)),
      copy_groups_(round_up(acquired_ + (survey.has_releases ? warps * (row_bytes() + 8) : 0), sizeof(CopyGroups))) {}

Layout Records::layout() const {
  const uint32_t groups = survey.has_async_copies ? block.volume() * sizeof(CopyGroups) : 0;
  const bool has_cells = std::ranges::any_of(survey.uses, &Use::shared) || !survey.bulk_loads.empty();
  const uint32_t slot = distance_to(Cells::kBulkCopy) + (survey.bulk_loads.empty() ? 0 : shared_end);
  return {copy_groups_ + groups, has_cells ? slot : 0};
}

Term Records::block_record(Term index) const {
  return address(kBlocks) + widened(std::move(index)) * layout().block_bytes;
}

Term Records::own_clock() const {
  return block_record(block_in_grid()) + ((thread() >> 5) * uint32_t{sizeof(WarpClock)} + uint32_t{sizeof(BlockClock)});
}

Term Records::acquired() const {
  return block_record(block_in_grid()) + ((thread() >> 5) * (row_bytes() + 8) + acquired_);
}

Term Records::copy_groups(Term of_thread) const {
  return block_record(block_in_grid()) + (std::move(of_thread) * uint32_t{sizeof(CopyGroups)} + copy_groups_);
}

Term Records::cell(Term offset) const {
  const Term slot = block_in_grid() & ((Term(1U) << low(kSlotBits)) - 1);
  const Term index = std::move(offset) >> static_cast<uint32_t>(std::countr_zero(survey.granule));
  return address(kSlots) + widened(slot) * layout().slot_bytes + index * uint32_t{sizeof(Entry)};
}

uint32_t Records::distance_to(Cells cells) const {
  uint32_t arrays = static_cast<uint32_t>(cells);
  if (cells > Cells::kStrongByOtherLane && !survey.has_shared_strong_writes) arrays -= 3;
  if (cells > Cells::kCopy && !survey.has_async_copies) arrays -= 1;
  return arrays * (shared_end / survey.granule) * sizeof(Entry);
}

Term Records::generation() const { return ((block_in_grid() >> low(kSlotBits)) + 1) << low(kTimeBits); }

Term Records::note_in_header(size_t offset) const {
  return store(address(kReports) + static_cast<uint32_t>(offset), 1U);
}

Term Records::report(uint32_t site, Report::Kind kind, Term entry, Term key) const {
  const Term slot = block_in_grid() & ((Term(1U) << low(kSlotBits)) - 1);
  const Term index = slot * static_cast<uint32_t>(block.volume()) + thread() + 1;
  static_assert(sizeof(Header) == sizeof(Report));
  return let(address(kReports) + index * uint32_t{sizeof(Report)}, [&](const Term& at) {
    const Term what = Condition::constant(Type::kU64, site | uint64_t{static_cast<uint8_t>(kind)} << 32);
    return in_order({store(at, std::move(entry)), store(at + 8, widened(std::move(key))), store(at + 16, what),
                     store(at + 24, block_in_grid() + 1), 1U});
  });
}

Term Clock::is_own_warp(const Term& other) const { return (low_half(other) ^ low_half(entry_)) < (1U << kWarpShift); }

Term Clock::is_own_thread(const Term& other) const {
  return (low_half(other) ^ low_half(entry_)) < (1U << Entry::kThreadShift);
}

Term Clock::is_recent(const Term& other, Term time) const {
  return let(std::move(time), [&](const Term& then) {
    const Term in_phase = (phase(clock_) <= then) & (then < records_.low(kLastTime));
    const Term own_warp = is_own_warp(other);
    if (!records_.survey.has_releases) return in_phase & choose(own_warp, is_same(then, now(clock_)), 1U);
    const Term acquired = load32(records_.acquired() + (low_half(other) >> kWarpShift) * 4);
    return when(in_phase, choose(own_warp, is_same(then, now(clock_)), acquired <= then));
  });
}

Term Clock::is_unordered(const Term& other, Term time) const {
  const Term is_exempt = records_.survey.knows_volatile ? is_own_thread(other) : is_own_warp(other);
  return when(is_exempt ^ 1, is_recent(other, std::move(time)));
}

Term who(const Records& records, uint32_t site, const Use& use) {
  return (records.thread() << Entry::kThreadShift) | (site << Entry::kSiteShift) | hash_of_value(use);
}

// After a fence, a strong write is the signal by which others learn of that fence. So it counts as before it.
Term time_of(const Records& records, const Use& use, const Term& clock) {
  if (use.role != Role::kStrongWrite || !records.survey.has_fences) return Clock::now(clock);
  return Clock::now(clock) - (Clock::phase(clock) < Clock::now(clock));
}

Term stored_other_value(const Term& entry, const Term& other) {
  return differs((low_half(entry) ^ low_half(other)) & kHashMask, 0U);
}

}  // namespace warpstop::rewrite::races
