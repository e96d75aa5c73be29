#include "runtime/simulated_cuda/driver/system.h"

#include <cstdio>

#include "runtime/simulated_cuda/failure.h"

namespace warpstop::simulated_cuda {

System::System(const Settings& chosen)
    : settings(chosen),
      machine(std::make_shared<simulator::Machine>(simulator_options())),
      scheduler(mutex, machine->chance) {}

simulator::Options System::simulator_options() {
  constexpr uint64_t kStart = kDeviceAddresses.start, kWindowSpacing = uint64_t{1} << 32;
  const auto print = [this](std::string_view text) {
    constexpr size_t kMostBuffered = 1 << 20;
    if (printed_.append(text).size() > kMostBuffered) flush_printed();
  };
  // As many blocks are resident as the occupancy calls promise.
  return {.seed = settings.seed,
          .strict = settings.strict,
          .sm = settings.sm,
          .resident_blocks = UINT32_MAX,
          .memory_size = settings.memory_size,
          .print = print,
          .layout = {.shared_window = kStart, .local_window = kStart + kWindowSpacing},
          .first_address = kStart + 256 * kWindowSpacing,
          .real_time = true};
}

int System::checked_device(int ordinal) const {
  require(ordinal >= 0 && ordinal < settings.devices, CUDA_ERROR_INVALID_DEVICE);
  return ordinal;
}

void System::flush_printed() {
  if (printed_.empty()) return;
  std::fwrite(printed_.data(), 1, printed_.size(), stdout);
  std::fflush(stdout);
  printed_.clear();
}

}  // namespace warpstop::simulated_cuda
