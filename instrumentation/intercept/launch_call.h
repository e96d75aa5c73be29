#pragma once

#include <cupti.h>

#include <span>

#include "instrumentation/intercept/kernel_call.h"

namespace warpstop::intercept {

/// A call that launches a kernel, in any of the driver's forms, as it begins.
class LaunchCall {
 public:
  static std::span<const CUpti_CallbackId> calls();
  /// None for any other call, and for one whose arguments the driver will reject.
  static std::optional<LaunchCall> of(CUpti_CallbackId call, const CUpti_CallbackData& data);

  KernelCall kernel;
  CUstream stream = nullptr;

  /// Whether it has attributes that record events, which its stand-in will do.
  bool records_events() const;
  /// Makes the driver launch one thread of a kernel without parameters instead. Order and events stay as they were.
  void replace_with(CUfunction nothing) const;

 private:
  CUpti_CallbackId call_ = 0;
  const CUpti_CallbackData* data_ = nullptr;
};

}  // namespace warpstop::intercept
