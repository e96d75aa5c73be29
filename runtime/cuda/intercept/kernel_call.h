#pragma once

#include <optional>
#include <string_view>

#include "instrumentation/cubin/cubin.h"
#include "runtime/cuda/intercept/modules.h"
#include "support/error.h"
#include "support/grid.h"

namespace warpstop::intercept {

// These are the same on every supported GPU.
constexpr Dim3 kLargestGrid{INT32_MAX, 65535, 65535}, kLargestBlock{1024, 1024, 64};
constexpr uint32_t kPortableCluster = 8, kPortableShared = 48 << 10;

/// Whether an extent is a whole number of another along each axis.
bool divides(Dim3 part, Dim3 whole);

/// The cluster that a function itself asks for. Its sizes are 0 if it asks for none.
Dim3 required_cluster(CUfunction function);

/// The driver is expected to reject a launch, which is left to it: a shadow might start where the original does not.
/// The message is for the case that the driver accepts it after all.
class InvalidLaunch : public Error {
 public:
  explicit InvalidLaunch(std::string_view why) : Error("its launch seemed invalid, as {}", why) {}
};

/// A kernel with its shape and arguments, as a launch or a graph's node gives them. The pointers are the program's.
struct KernelCall {
  CUfunction function = nullptr;  ///< or a CUkernel
  LaunchShape shape;
  void** values = nullptr;
  void** extra = nullptr;
  std::optional<Bytes> packed;  ///< in the place of those two
  bool needs_portable_cluster = false, needs_portable_shared = false;
  bool has_bad_options = false;  ///< such as flags that its form of launch does not have

  /// Takes the cluster, the cooperation or the limit that an attribute asks for. No other can change a kernel's result,
  /// as long as it starts after the work before it has ended.
  void apply(CUlaunchAttributeID id, const CUlaunchAttributeValue& value);

  /// Throws InvalidLaunch if the driver might not take the arguments, or the shape under the attributes.
  void check(const cubin::Kernel& kernel) const;
  /// Throws InvalidLaunch if they are not given in exactly one way.
  Bytes parameters(std::span<const cubin::Parameter> layout) const;
};

/// The shape that a kernel runs with. Throws Refusal if the grid is counted in clusters, and InvalidLaunch if the block
/// is not one that the kernel is declared for.
LaunchShape declared_shape(CUfunction function, const cubin::Kernel& kernel, LaunchShape given, ByteView parameters);

/// Adds the cluster that the function itself requires. `partition` is the number of multiprocessors, where that is not
/// the device's. Throws InvalidLaunch.
LaunchShape accepted_shape(const Function& launched, LaunchShape shape,
                           std::optional<uint32_t> partition = std::nullopt);

}  // namespace warpstop::intercept
