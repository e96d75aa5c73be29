#pragma once

#include <optional>

#include "instrumentation/cubin/cubin.h"
#include "instrumentation/driver/driver.h"
#include "support/grid.h"

namespace warpstop::intercept {

/// A kernel with its shape and arguments, as a launch or a graph's node gives them. The pointers are the program's.
struct KernelCall {
  CUfunction function = nullptr;  ///< or a CUkernel
  LaunchShape shape;
  void** values = nullptr;
  void** extra = nullptr;

  /// Takes the cluster or the cooperation that an attribute asks for. No other can change a kernel's result, as long
  /// as it starts after the work before it has ended.
  void apply(CUlaunchAttributeID id, const CUlaunchAttributeValue& value);
  Bytes parameters(std::span<const cubin::Parameter> layout) const;
};

/// Throws Refusal if the driver will launch another grid or block than the call names, as it does for a kernel that is
/// declared with `__block_size__`.
void check_shape_is_literal(const cubin::Kernel& kernel, const LaunchShape& shape);

/// Adds the cluster that the function itself requires. None if the driver would reject the launch: a shadow might
/// start where the original does not.
std::optional<LaunchShape> accepted_shape(CUfunction function, LaunchShape shape);

}  // namespace warpstop::intercept
