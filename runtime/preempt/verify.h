#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device/device.h"

namespace warpstop::preempt {

class Cache;

struct VerifyRequest {
  std::optional<uint32_t> sample;  ///< stop after this many reached sites, picked by the seed; else try them all
  uint64_t seed = 1;
  /// Is called with a note on why a plain run may never end, worded to follow the kernel's name.
  std::function<void(const std::string&)> remark;
  Cache* cache = nullptr;  ///< to keep save areas from one launch to the next
};

struct VerifyReport {
  enum class Verdict : uint8_t {
    kSame,
    kDifferent,
    kUnsteady,  ///< runs with no stop differ from each other, so there is nothing to compare with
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
  bool lost = false;                    ///< a fault or a hang has taken the GPU's context, so the program cannot go on
  bool ran = true;                      ///< false if the device would not even start the original kernel
};

/// Stops and resumes a launch at each instruction in turn, and compares all memory with a plain run.
/// Unless the context is lost, it leaves memory as one plain run does. If it ran, the caller must not run it again.
VerifyReport verify(const device::Launch& launch, const VerifyRequest& request);

}  // namespace warpstop::preempt
