#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "instrumentation/rewrite/variant.h"
#include "runtime/device/device.h"
#include "runtime/state/stop.h"

namespace warpstop::preempt {

struct VerifyRequest {
  std::optional<uint32_t> sample;  ///< stop after this many reached sites, picked by the seed; else try them all
  uint64_t seed = 1;

  // For tests that show that a broken protocol or restore does not pass.
  rewrite::Omission omitted = rewrite::Omission::kNothing;
  std::function<void(state::Stop&)> tamper;
};

struct VerifyReport {
  enum class Verdict : uint8_t {
    kSame,
    kDifferent,
    kUnsteady,  ///< plain runs differ from each other, so there is nothing to compare with
    kRefused,
  };
  struct Difference {
    cubin::CodeAddress site;
    std::string what;
  };

  Verdict verdict = Verdict::kSame;
  std::string reason;  ///< for kUnsteady and kRefused
  uint32_t sites = 0, reached = 0, stops = 0;
  std::vector<Difference> differences;  ///< the first few
};

/// Stops and resumes a launch at each instruction in turn, and compares all memory with a plain run.
/// Whatever the verdict, it leaves memory as one plain run does: the caller must not run the launch again.
VerifyReport verify(const device::Launch& launch, const VerifyRequest& request);

}  // namespace warpstop::preempt
