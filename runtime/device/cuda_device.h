#pragma once

#include "runtime/device/device.h"

namespace warpstop::device {

/// The machine's GPUs. Throws an Error that names the cause if there is no usable driver.
std::vector<Device::Description> list_gpus();

/// A GPU's primary context, for launches that have no host program.
std::shared_ptr<Device> open_gpu(int ordinal);

}  // namespace warpstop::device
