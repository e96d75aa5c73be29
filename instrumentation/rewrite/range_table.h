#pragma once

// A condition tells valid global addresses from invalid ones by this table in device memory.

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

  /// The address of an array of Bounds, which are sorted and disjoint. There is at least one, which may be empty.
  uint64_t ranges = 0;
  uint32_t unused = 0;
  uint32_t count = 0;
  /// For each page, modulo kGuesses, a range that is tried before the binary search. Large allocations have their pages
  /// to themselves, so most accesses cost one load.
  std::array<Bounds, kGuesses> guesses{};
};

}  // namespace warpstop::rewrite
