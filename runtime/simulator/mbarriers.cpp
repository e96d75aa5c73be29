#include "runtime/simulator/mbarriers.h"

namespace warpstop::simulator {
namespace {

/// A count in an mbarrier's state, where it is kept negated.
struct Count {
  unsigned first, width;

  uint64_t mask() const { return (uint64_t{1} << width) - 1; }
  uint64_t in(uint64_t state) const { return (0 - (state >> first)) & mask(); }
  uint64_t encode(uint64_t count) const { return ((0 - count) & mask()) << first; }
};

constexpr Count kExpectedArrivals{1, 20}, kAwaitedBytes{21, 21}, kPendingArrivals{43, 20};
constexpr uint64_t kPhase = uint64_t{1} << 63;

}  // namespace

uint64_t& Mbarriers::state(uint32_t offset) {
  const auto [entry, missed] = cached_.try_emplace(offset);
  if (missed) std::memcpy(&entry->second, &shared_[offset], sizeof entry->second);
  return entry->second;
}

uint64_t Mbarriers::apply(uint32_t offset, const Change& change) {
  const uint64_t before = state(offset);
  if (change.arrivals > kPendingArrivals.in(before) || before == 0) {
    throw Error("the mbarrier at {:#x} is not initialized, or expects fewer arrivals", offset);
  }
  const uint64_t expected = kExpectedArrivals.in(before) - (change.drops_out ? change.arrivals : 0);
  const uint64_t pending = kPendingArrivals.in(before)-change.arrivals;
  const uint64_t bytes = kAwaitedBytes.encode(kAwaitedBytes.in(before) + change.awaited_bytes);
  const bool completes = pending == 0 && bytes == 0;
  state(offset) = ((before & kPhase) ^ (completes ? kPhase : 0)) | kExpectedArrivals.encode(expected) | bytes |
                  kPendingArrivals.encode(completes ? expected : pending);
  return before;
}

void Mbarriers::write_back(std::optional<uint32_t> offset) {
  for (const auto& [at, value] : cached_) {
    if (offset.value_or(at) == at) std::memcpy(&shared_[at], &value, sizeof value);
  }
  invalidate(offset);
}

void Mbarriers::invalidate(std::optional<uint32_t> offset) {
  std::erase_if(cached_, [&](const auto& entry) { return offset.value_or(entry.first) == entry.first; });
}

// The high word counts up to its top bit, which is the phase. The low word is 2^30 less the arrivals of a phase.
uint64_t after_plain_arrival(uint64_t state) {
  constexpr uint32_t kCountBits = 0x7fffffff, kBias = 0x40000000;
  const auto low = static_cast<uint32_t>(state);
  auto high = static_cast<uint32_t>(state >> 32) + 1;
  if ((high & kCountBits) == 0) high |= (low + kBias) & kCountBits;
  return uint64_t{high} << 32 | low;
}

}  // namespace warpstop::simulator
