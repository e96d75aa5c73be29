#pragma once

#include "instrumentation/rewrite/link/analysis.h"
#include "instrumentation/rewrite/save_area.h"

namespace warpstop::rewrite {

/// A place in a shadow's code. A shadow begins with the kernel's code, but a displaced instruction runs elsewhere.
enum class ShadowOffset : uint32_t {};

/// Everything that a shadow is made from except its traps. All shadows of one launch share it.
struct ShadowSpec {
  LinkedKernel linked;
  Analysis analysis;
  LaunchShape shape;
  SlotLayout slot;
  uint64_t control = 0;  ///< the address of the launch's Control
  uint64_t records = 0;  ///< the address of the first BlockRecord, if keeps_records()

  bool clustered() const { return shape.cluster.volume() > 1; }
  bool keeps_records() const { return analysis.cooperates || clustered(); }
};

}  // namespace warpstop::rewrite
