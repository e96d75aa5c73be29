#pragma once

#include <map>

#include "runtime/device/device.h"
#include "tools/cli/kernel_argument.h"
#include "tools/cli/launch_source.h"
#include "tools/cli/options.h"

namespace warpstop::cli {

/// The launch that `warpstop kernel` describes, and the buffers that it works on.
class KernelLaunch final : public LaunchSource {
 public:
  /// Reads the cubin, checks the arguments against the kernel's parameters, and opens a device. Throws UsageError for
  /// what is wrong with the options, and Error if there is no such device.
  KernelLaunch(const KernelOptions& options, const DeviceChoice& choice);

  const std::shared_ptr<const cubin::Cubin>& cubin() const override { return cubin_; }
  const std::string& explanation() const override { return explanation_; }
  const device::Launch& fresh() override;
  void dump() const override;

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
