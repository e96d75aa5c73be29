// Devices, and the primary contexts that the runtime keeps for them.

#include "runtime/simulated_cuda/cudart/devices.h"

#include <map>
#include <mutex>

#include "runtime/simulated_cuda/cudart/registry.h"

namespace warpstop::simulated_cuda::cudart {
namespace {

CUcontext context_or_null() {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  return context;
}

int current_device() {
  int device = 0;
  if (context_or_null() != nullptr) check(cuCtxGetDevice(&device));
  return device;
}

void enter_primary_context(int device) {
  check(cuCtxSetCurrent(primary_context(device)));
  CUmoduleLoadingMode mode{};
  check(cuModuleGetLoadingMode(&mode));
  if (mode == CU_MODULE_EAGER_LOADING) load_all_modules();
}

void do_nothing() {}

}  // namespace

void ensure_context() {
  if (context_or_null() == nullptr) enter_primary_context(0);
}

CUcontext current_context() {
  ensure_context();
  return context_or_null();
}

CUcontext primary_context(int device) {
  static std::recursive_mutex mutex;  // a tool's callback may come back here
  static auto& retained = *new std::map<int, CUcontext>;
  const std::lock_guard lock(mutex);
  if (retained[device] == nullptr) check(cuDevicePrimaryCtxRetain(&retained[device], device));
  return retained[device];
}

int device_attribute(CUdevice_attribute attribute, int device) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, attribute, device));
  return value;
}

RUNTIME_FUNCTION(cudaSetDevice, kDriver, enter_primary_context)
RUNTIME_CALL(cudaGetDevice, kDriver, int* device) { at(device) = current_device(); }
RUNTIME_CALL(cudaRuntimeGetVersion, kNothing, int* version) { at(version) = kRuntimeVersion; }
RUNTIME_CALL(cudaDeviceReset, kDriver) { DRIVER(cuDevicePrimaryCtxReset, current_device()); }
RUNTIME_CALL(cudaSetDeviceFlags, kDriver, unsigned flags) {
  DRIVER(cuDevicePrimaryCtxSetFlags, current_device(), flags);
}
/// The devices are all alike.
RUNTIME_CALL(cudaChooseDevice, kDriver, int* device, const void* /*wanted*/) { at(device) = 0; }

RUNTIME_CALL(cudaGetDeviceCount, kNothing, int* count) {
  at(count) = 0;
  check(cuInit(0));
  check(cuDeviceGetCount(count));
}

RUNTIME_CALL(cudaInitDevice, kDriver, int device, unsigned device_flags, unsigned flags) {
  if (flags == cudaInitDeviceFlagsAreValid) DRIVER(cuDevicePrimaryCtxSetFlags, device, device_flags);
  primary_context(device);
}

RUNTIME_CALL(cudaGetDeviceFlags, kDriver, unsigned* flags) {
  int active = 0;
  DRIVER(cuDevicePrimaryCtxGetState, current_device(), flags, &active);
  *flags |= cudaDeviceMapHost;
}

RUNTIME_CALL(cudaDeviceEnablePeerAccess, kContext, int peer, unsigned flags) {
  DRIVER(cuCtxEnablePeerAccess, primary_context(peer), flags);
}

RUNTIME_CALL(cudaDeviceDisablePeerAccess, kContext, int peer) { DRIVER(cuCtxDisablePeerAccess, primary_context(peer)); }

RUNTIME_STREAM_CALL(cudaGetDriverEntryPointByVersion, _ptsz, const char* name, void** function, unsigned version,
                    unsigned long long flags, CUdriverProcAddressQueryResult* status) {
  if (flags == cudaEnableDefault && uses_per_thread_stream()) flags = cudaEnablePerThreadDefaultStream;
  check(cuGetProcAddress(name, function, static_cast<int>(version), flags, status));
}

RUNTIME_STREAM_CALL(cudaGetDriverEntryPoint, _ptsz, const char* name, void** function, unsigned long long flags,
                    CUdriverProcAddressQueryResult* status) {
  do_cudaGetDriverEntryPointByVersion(name, function, kRuntimeVersion, flags, status);
}

// The width of shared memory's banks is fixed, and the simulator keeps no profile.
RUNTIME_SYMBOL(cudaDeviceSetSharedMemConfig, kContext, do_nothing)
RUNTIME_SYMBOL(cudaFuncSetSharedMemConfig, kContext, do_nothing)
RUNTIME_SYMBOL(cudaProfilerStart, kContext, do_nothing)
RUNTIME_SYMBOL(cudaProfilerStop, kContext, do_nothing)

}  // namespace warpstop::simulated_cuda::cudart
