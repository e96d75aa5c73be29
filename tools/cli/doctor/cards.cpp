#include "tools/cli/doctor/cards.h"

#include <dlfcn.h>

#include <array>
#include <future>
#include <thread>

#include "runtime/cuda/device/cuda_device.h"
#include "runtime/cuda/driver/driver.h"

namespace warpstop::cli::doctor {
namespace {

/// NVML, which comes with the driver. Its header does not, so the few calls are made by name.
class Management {
 public:
  Management() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)) {
    if (call("nvmlInit_v2") != kSuccess) library_ = nullptr;
  }

  std::string driver_version() const {
    std::array<char, 80> text{};
    call("nvmlSystemGetDriverVersion", text.data(), unsigned{text.size()});
    return text.data();
  }

  /// By its place on the bus, because NVML numbers the cards in its own way.
  void describe(const char* bus_address, Card& card) const {
    void* handle = nullptr;
    if (call("nvmlDeviceGetHandleByPciBusId_v2", bus_address, &handle) != kSuccess) return;
    unsigned on = 0, pending = 0;
    if (call("nvmlDeviceGetDisplayActive", handle, &on) == kSuccess) card.display = on != 0;
    const int mig = call("nvmlDeviceGetMigMode", handle, &on, &pending);
    if (mig == kSuccess || mig == kNotSupported) card.mig = mig == kSuccess && on != 0;
  }

 private:
  static constexpr int kSuccess = 0, kNotSupported = 3, kFunctionNotFound = 13;

  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    void* function = library_ == nullptr ? nullptr : dlsym(library_, name);
    return function == nullptr ? kFunctionNotFound : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  void* library_;
};

Card examine_card(const device::Device::Description& description, const Management& management) {
  Card card{description};
  CUdevice handle = 0;
  CU(cuDeviceGet, &handle, description.ordinal.value());
  int value = 0;
  CU(cuDeviceGetAttribute, &value, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, handle);
  if (value == CU_COMPUTEMODE_EXCLUSIVE_PROCESS) card.mode = Card::Mode::kExclusive;
  if (value == CU_COMPUTEMODE_PROHIBITED) card.mode = Card::Mode::kProhibited;
  if (CU_TRY(cuDeviceGetAttribute, &value, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, handle) == CUDA_SUCCESS)
    card.mps = value != 0;
  std::array<char, 32> bus_address{};
  CU_TRY(cuDeviceGetPCIBusId, bus_address.data(), bus_address.size(), handle);
  management.describe(bus_address.data(), card);
  return card;
}

Driver ask_driver() {
  Driver driver;
  try {
    CU(cuDriverGetVersion, &driver.cuda_version);
    const Management management;
    driver.version = management.driver_version();
    for (const auto& description : device::list_gpus()) driver.cards.push_back(examine_card(description, management));
    if (driver.cards.empty()) driver.failure = "it shows no GPU";
  } catch (const Error& error) {
    driver.failure = error.what();
  }
  return driver;
}

}  // namespace

Driver examine_driver() {
  std::packaged_task<Driver()> task(ask_driver);
  std::future<Driver> answer = task.get_future();
  std::thread(std::move(task)).detach();
  if (answer.wait_for(std::chrono::minutes(1)) == std::future_status::ready) return answer.get();
  return {.cuda_version = -1, .failure = "it has not answered in a minute"};
}

}  // namespace warpstop::cli::doctor
