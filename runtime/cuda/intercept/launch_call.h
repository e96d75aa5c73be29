#pragma once

#include <cupti.h>

#include <span>

#include "runtime/cuda/intercept/kernel_call.h"

namespace warpstop::intercept {

/// A call that launches a kernel, in any of the driver's forms, as it begins.
class LaunchCall {
 public:
  enum class Form : uint8_t {
    kUsual,
    kLegacy,       ///< cuLaunch and cuLaunchGrid, whose `kernel` has only a grid: see LegacyLaunches
    kMultiDevice,  ///< a cooperative launch on each of some devices
  };

  static std::span<const CUpti_CallbackId> calls();
  /// None for any other call, and for one whose arguments the driver will reject. `part` counts below `parts`.
  static std::optional<LaunchCall> of(CUpti_CallbackId call, const CUpti_CallbackData& data, unsigned part = 0);

  Form form = Form::kUsual;
  unsigned parts = 1;  ///< how many kernels the call launches
  KernelCall kernel;
  CUstream stream = nullptr;

  /// Whether it has attributes that record events, which its stand-in will do.
  bool records_events() const;
  /// Makes the driver launch one thread of a kernel without parameters instead. Order and events stay as they were.
  /// Only for a call of one part.
  void replace_with(CUfunction nothing) const;

 private:
  void read_legacy();
  void read_multi_device(unsigned part);
  void replace_legacy(CUfunction nothing) const;

  CUpti_CallbackId call_ = 0;
  const CUpti_CallbackData* data_ = nullptr;
};

}  // namespace warpstop::intercept
