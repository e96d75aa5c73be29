#pragma once

#include <map>

#include "runtime/device/device.h"
#include "tools/cli/kernel_argument.h"
#include "tools/cli/options.h"

namespace warpstop::cli {

/// The launch that `warpstop kernel` describes, and the buffers that it works on.
class KernelLaunch {
 public:
  /// Reads the cubin, checks the arguments against the kernel's parameters, and opens a device. Throws UsageError for
  /// what is wrong with the options, and Error if there is no such device.
  KernelLaunch(const KernelOptions& options, const DeviceChoice& choice);

  const std::shared_ptr<const cubin::Cubin>& cubin() const { return cubin_; }
  /// Which device `auto` took, and why, as a sentence. Empty if the user named one.
  const std::string& explanation() const { return explanation_; }

  /// The launch, with its buffers and the module's variables as they are before a first run.
  const device::Launch& fresh();
  /// Writes the buffers to the --dump folder, if there is one.
  void dump() const;

 private:
  void read_inputs();
  void choose_device();
  void prepare();

  KernelOptions options_;
  DeviceChoice choice_;
  std::string explanation_;
  std::shared_ptr<const cubin::Cubin> cubin_;
  cubin::Kernel kernel_;
  std::vector<KernelArgument> arguments_;

  device::Launch launch_;
  std::map<size_t, device::Buffer> buffers_;  ///< by parameter
  bool used_ = false;
};

}  // namespace warpstop::cli
