#pragma once

#include <list>

#include "instrumentation/rewrite/rewriter.h"
#include "runtime/device/device.h"

namespace warpstop::preempt {

struct LoadedShadow {
  std::vector<rewrite::Trap> traps;
  rewrite::Shadow shadow;  ///< without its image, which the module has
  std::shared_ptr<device::Module> module;
  uint32_t resident_blocks = 0;
};

/// The last few shadows of one launch. Stepping goes back and forth between the same ones.
class ShadowCache {
 public:
  ShadowCache(device::Device& device, const rewrite::Target& target, const rewrite::Variant& variant)
      : device_(device), target_(target), variant_(variant) {}

  /// Valid until the next call. Throws Refusal if the device cannot load or launch it.
  const LoadedShadow& get(const std::vector<rewrite::Trap>& traps, const std::set<rewrite::ResumePoint>& resume_points);

 private:
  device::Device& device_;
  const rewrite::Target& target_;
  rewrite::Variant variant_;
  std::list<LoadedShadow> recent_;
};

}  // namespace warpstop::preempt
