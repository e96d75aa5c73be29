#pragma once

#include "instrumentation/rewrite/link/analysis.h"
#include "instrumentation/rewrite/save_area.h"

namespace warpstop::rewrite {

/// What all shadows of one launch have in common.
struct ShadowSpec {
  LinkedKernel linked;
  Analysis analysis;
  LaunchShape shape;
  SlotLayout slot;
  uint64_t control = 0;  ///< the address of the launch's Control
  uint64_t records = 0;  ///< that of the first BlockRecord, if it keeps them

  bool clustered() const { return shape.cluster.volume() > 1; }
  bool keeps_records() const { return analysis.cooperates || clustered(); }
};

}  // namespace warpstop::rewrite
