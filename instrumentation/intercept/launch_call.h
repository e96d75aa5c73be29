#pragma once

#include <cupti.h>

#include <span>

#include "instrumentation/cubin/cubin.h"
#include "instrumentation/driver/driver.h"
#include "support/grid.h"

namespace warpstop::intercept {

/// A call that launches a kernel or puts one in a graph, in any of the driver's forms, as it begins.
class LaunchCall {
 public:
  static std::span<const CUpti_CallbackId> calls();
  /// None for any other call, and for one whose arguments the driver will reject.
  static std::optional<LaunchCall> of(CUpti_CallbackId call, const CUpti_CallbackData& data);

  CUfunction function = nullptr;
  CUstream stream = nullptr;
  LaunchShape shape;

  /// Throws Refusal if the launch cannot be run in the driver's place.
  void check(CUfunction loaded) const;
  /// Whether the driver is about to reject it. A shadow might start where the original does not.
  bool asks_too_much(CUfunction loaded) const;
  Bytes parameters(const cubin::Kernel& kernel) const;
  /// Makes the driver launch one thread of a kernel without parameters instead. Order and events stay as they were.
  void replace_with(CUfunction nothing) const;

 private:
  void check_attributes() const;

  CUpti_CallbackId call_ = 0;
  const CUpti_CallbackData* data_ = nullptr;
  void** values_ = nullptr;
  void** extra_ = nullptr;
  std::span<const CUlaunchAttribute> attributes_;
};

}  // namespace warpstop::intercept
