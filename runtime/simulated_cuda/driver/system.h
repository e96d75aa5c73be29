#pragma once

#include <string>

#include "runtime/simulated_cuda/driver/scheduler.h"
#include "runtime/simulated_cuda/driver/settings.h"
#include "runtime/simulator/machine.h"

namespace warpstop::simulated_cuda {

/// The simulated devices of a process. They are one simulator, so all contexts share one address space.
class System {
 public:
  /// Device memory lies where Linux maps nothing, so host and device pointers are never mistaken for each other.
  static constexpr device::Range kDeviceAddresses{0x1f00'0000'0000, 0x3000'0000'0000};

  explicit System(const Settings& chosen);

  /// Throws Failure unless there is such a device.
  int checked_device(int ordinal) const;
  /// Writes out what kernels have printed, as a driver does when the program waits for them.
  void flush_printed();

  const Settings settings;
  /// Guards all of the driver's state, here and elsewhere.
  FairMutex mutex;
  const std::shared_ptr<simulator::Machine> machine;
  Scheduler scheduler;

 private:
  simulator::Options simulator_options();

  std::string printed_;
};

/// Only after cuInit.
System& system();

}  // namespace warpstop::simulated_cuda
