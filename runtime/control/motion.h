#pragma once

#include "runtime/control/location.h"

namespace warpstop::control {

/// How a stopped launch is to go on. The steps move the focus thread's warp alone.
struct Motion {
  enum class Kind : uint8_t {
    kContinue,
    kStepInstruction,
    kNextInstruction,  ///< over calls
    kStep,
    kNext,
    kUntil,            ///< as kNext, but it does not stop after a jump backwards
    kUntilLocation,    ///< or until the selected frame returns
    kFinish,           ///< of the selected frame
    kReverse,          ///< back by `count` stops of the Timeline
    kReverseContinue,  ///< the same, to be shown with the hits that it had
  };
  Kind kind = Kind::kContinue;
  uint32_t count = 1;
  Location location;
};

}  // namespace warpstop::control
