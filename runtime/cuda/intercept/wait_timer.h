#pragma once

#include <chrono>

#include "runtime/cuda/intercept/intercept.h"

namespace warpstop::intercept {

/// How long one of the program's threads has waited since the user last had a stop to look at.
class WaitTimer {
 public:
  using Clock = std::chrono::steady_clock;
  /// How often a waiting thread should ask.
  static constexpr std::chrono::milliseconds kTick{20};
  /// After this, a wait that might never end is explained.
  static constexpr std::chrono::seconds kLong{3};

  explicit WaitTimer(Listener& listener) : listener_(listener) {}

  Clock::duration waited() {
    if (listener_.stopped()) since_ = Clock::now();
    return Clock::now() - since_;
  }

 private:
  Listener& listener_;
  Clock::time_point since_ = Clock::now();
};

}  // namespace warpstop::intercept
