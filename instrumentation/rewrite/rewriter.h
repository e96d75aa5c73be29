#pragma once

// Makes the shadow of a kernel: a cubin that does what the kernel does, and can also stop, leave the GPU and resume.
// Pure: bytes in, bytes out.

#include <map>
#include <set>

#include "instrumentation/rewrite/link/shadow_spec.h"
#include "instrumentation/rewrite/trap.h"
#include "instrumentation/rewrite/variant.h"

namespace warpstop::rewrite {

/// The name of the one variable of a shadow, which covers its constant bank 3.
constexpr std::string_view kConstantsSymbol = "warpstop_constants";

/// A place where a restored thread can come back into the program.
struct ResumePoint {
  uint32_t offset = 0;
  ResumeMode mode = ResumeMode::kBeforeTraps;

  auto operator<=>(const ResumePoint&) const = default;
};

struct Shadow {
  Bytes image;
  std::map<ResumePoint, uint32_t> resume_stubs;
  /// For the restore code: the parking places, and then four words for each instruction, with its landings by
  /// ResumeMode.
  std::vector<uint32_t> resume_table;
  std::map<uint32_t, uint32_t> displaced;  ///< where each displaced instruction went
  /// Where each run of generated code begins, and the instruction whose site it is, if it is one.
  std::map<uint32_t, std::optional<uint32_t>> trampoline_sites;
};

/// The number of blocks. Throws Refusal for a shape that no shadow can have.
uint64_t checked_block_count(const LaunchShape& shape);

/// `stack_limit` is what a thread gets when its kernel's need is unbounded. Throws Refusal.
ShadowSpec prepare(LinkedKernel linked, const LaunchShape& shape, uint32_t stack_limit, uint64_t control);

/// A resumed block may be on another multiprocessor, in other warp slots, and is part of another launch. If the program
/// could tell, this is the reason to refuse it.
std::optional<std::string> why_placement_matters(const LinkedKernel& linked);

/// The shadow has landings for the places where it can stop, and for `resume_points`.
/// Among the traps at one address, the Nth in `traps` reports its hits in bit kFirstHitBit + N.
Shadow make_shadow(const ShadowSpec& spec, std::span<const Trap> traps, const std::set<ResumePoint>& resume_points,
                   const Variant& variant);

}  // namespace warpstop::rewrite
