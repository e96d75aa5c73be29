#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "runtime/device/device.h"

namespace warpstop::simulator {

using device::Address;

constexpr uint32_t kInstructionSize = 16;

template <typename T>
using PerLane = std::array<T, kWarpSize>;
using Words = PerLane<uint32_t>;
using DoubleWords = PerLane<uint64_t>;

constexpr LaneMask lane_bit(unsigned lane) { return LaneMask{1} << lane; }
constexpr bool has_lane(LaneMask lanes, unsigned lane) { return (lanes >> lane & 1) != 0; }
constexpr unsigned first_lane(LaneMask lanes) { return std::countr_zero(lanes); }

/// For `for (unsigned lane : EachLane{mask})`.
struct EachLane {
  LaneMask left;

  EachLane begin() const { return *this; }
  EachLane end() const { return {0}; }
  unsigned operator*() const { return first_lane(left); }
  void operator++() { left &= left - 1; }
  bool operator==(const EachLane&) const = default;
};

template <typename F>
auto per_lane(F value_of) {
  PerLane<decltype(value_of(0U))> values;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) values[lane] = value_of(lane);
  return values;
}

/// Loops that take a lane's bit from here, rather than by a shift, compile to vector instructions.
inline constexpr Words kLaneBits = [] {
  Words bits{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

template <typename F>
LaneMask lanes_where(F holds) {
  LaneMask lanes = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) lanes |= kLaneBits[lane] & (0U - static_cast<bool>(holds(lane)));
  return lanes;
}

using Cause = device::Fault::Kind;

/// What went wrong in one lane of the running instruction. The grid adds the place and makes it a device::Fault.
class LaneError : public Error {
 public:
  template <typename... Args>
  LaneError(unsigned in_lane, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), lane(in_lane) {}

  LaneError caused_by(Cause what) && {
    cause = what;
    return std::move(*this);
  }

  unsigned lane;
  Cause cause = Cause::kOther;
};

}  // namespace warpstop::simulator
