#pragma once

// Makes the shadow of a kernel: a cubin that does what the kernel does, and can also stop, leave the GPU and resume.
// Pure: bytes in, bytes out.

#include <map>
#include <set>

#include "instrumentation/rewrite/trap.h"
#include "instrumentation/rewrite/variant.h"
#include "instrumentation/rewrite/workspace.h"

namespace warpstop::rewrite {

/// The name of the one variable of a shadow, which covers its constant bank 3.
constexpr std::string_view kConstantsSymbol = "warpstop_constants";

/// A place where a restored thread can come back into the program.
struct ResumePoint {
  enum class Way : uint8_t {
    kBeforeTraps,
    kPastTraps,
    kBlocked,  ///< at a wait. Its completion takes the lane along unasked, so this landing is its parking place too
  };
  uint32_t offset = 0;
  Way way = Way::kBeforeTraps;

  auto operator<=>(const ResumePoint&) const = default;
};

struct Shadow {
  Bytes image;
  /// What to put in a saved thread's SlotLayout::kLanding and kParking.
  std::map<ResumePoint, uint32_t> landings;
  uint32_t lead = 0;
  std::array<uint32_t, kParkingPlaces> parking{};
  std::map<uint32_t, uint32_t> moved;  ///< where each displaced instruction went
};

/// The number of blocks. Throws Refusal for a shape that no shadow can have.
uint64_t checked_block_count(const LaunchShape& shape);

/// `stack_limit` is what a thread gets when its kernel's need is unbounded. Throws Refusal.
Target prepare(Program program, const LaunchShape& shape, uint32_t stack_limit, uint64_t control);

/// The shadow has landings for the places where it can stop, and for `resume_points`.
/// Among the traps at one address, the Nth in `traps` reports its hits in bit kFirstHitBit + N.
Shadow make_shadow(const Target& target, std::span<const Trap> traps, const std::set<ResumePoint>& resume_points,
                   const Variant& variant);

}  // namespace warpstop::rewrite
