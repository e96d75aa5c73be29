#include "runtime/simulator/chance.h"

#include <algorithm>

namespace warpstop::simulator {
namespace {

constexpr size_t kGarbagePiece = 16384;

}  // namespace

Chance::Chance(uint64_t seed) : state_(seed) {
  while (garbage_.size() < 2 * kGarbagePiece) append(garbage_, bytes_of(next()));
}

// SplitMix64. Its sequence is the same everywhere, and it spares every file here the cost of compiling <random>.
uint64_t Chance::next() {
  uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

unsigned Chance::lane_of(LaneMask lanes) {
  for (uint64_t skipped = below(std::popcount(lanes)); skipped > 0; --skipped) lanes &= lanes - 1;
  return first_lane(lanes);
}

void Chance::fill_with_garbage(std::span<std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += kGarbagePiece) {
    std::memcpy(&bytes[at], &garbage_[below(kGarbagePiece)], std::min(kGarbagePiece, bytes.size() - at));
  }
}

}  // namespace warpstop::simulator
