#pragma once

// The table in device memory by which a condition tells good global addresses from bad ones.

#include <array>
#include <cstdint>

namespace warpstop::rewrite {

struct alignas(16) Bounds {
  uint64_t start = 0, end = 0;

  bool operator==(const Bounds&) const = default;
};

struct RangeTable {
  static constexpr unsigned kPageBits = 21;
  static constexpr uint32_t kGuesses = 4096;

  /// The address of all the Bounds, in order and apart. There is at least one, which may be empty.
  uint64_t ranges = 0;
  uint32_t unused = 0;
  uint32_t count = 0;
  /// By page, modulo their number: a range that is tried before the search. Large allocations have their pages to
  /// themselves, so most accesses cost one load.
  std::array<Bounds, kGuesses> guesses{};
};

}  // namespace warpstop::rewrite
