#pragma once

#include "runtime/compare/difference.h"
#include "runtime/preempt/execution.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::race {

struct Report {
  api::RaceVerdict verdict = api::RaceVerdict::kSame;
  uint32_t runs = 0;
  std::optional<uint64_t> seed;                  ///< of the run that showed it
  std::vector<compare::Difference> differences;  ///< the first value is the usual one
  std::string reason;                            ///< for kRefused, a fault and a hang
};

/// A stop to begin each run from, in place of the launch's start.
struct Start {
  const state::Stop* stop = nullptr;
  preempt::Options options;
};

/// Makes one more run from the launch's inputs, which may take so long. It may throw Refusal.
using Inspect = std::function<void(std::chrono::steady_clock::duration time_limit)>;

/// Runs a launch under seeded schedules, and compares all memory with that of a plain run.
/// Unless it faults, memory is left as one plain run leaves it: the caller must not run the launch again.
/// Throws Fault if the plain run faults.
Report find_races(const device::Launch& launch, const symbols::Symbols& symbols, const api::FindRaces& request,
                  const Start& start, const Inspect& inspect);

}  // namespace warpstop::race
