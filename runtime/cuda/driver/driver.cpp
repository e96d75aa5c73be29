#include "runtime/cuda/driver/driver.h"

#include <dlfcn.h>

#include <fstream>

#include "support/error.h"

namespace warpstop::driver {
namespace {

thread_local unsigned own_call_depth = 0;

void* open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error("there is no CUDA driver ({})", dlerror());
  return library;
}

/// The driver reserves the addresses of device memory as mappings that cannot be read.
std::optional<std::pair<uint64_t, uint64_t>> readable_mapping(uint64_t address) {
  std::ifstream mappings("/proc/self/maps");
  uint64_t start = 0, end = 0;
  char dash = 0, readable = 0;
  for (std::string rest; mappings >> std::hex >> start >> dash >> end >> readable && std::getline(mappings, rest);) {
    if (address >= start && address < end && readable == 'r') return std::pair(start, end - start);
  }
  return std::nullopt;
}

}  // namespace

void* symbol(const char* name) {
  static void* const library = open_driver();
  void* found = dlsym(library, name);
  if (found == nullptr) throw Error("the CUDA driver is too old: it lacks {}", name);
  return found;
}

int cuda_version() {
  int version = 0;
  CU(cuDriverGetVersion, &version);
  return version;
}

void require_recent_driver() {
  constexpr int kOldestCuda = 12040;
  if (const int version = cuda_version(); version < kOldestCuda) {
    throw Error("the CUDA driver is too old: it is for CUDA {}.{}, and warpstop needs 12.4 (driver 550) or later",
                version / 1000, version % 1000 / 10);
  }
  // The newest of the functions that are called. Some libraries stand in for the driver, and have only a part of it.
  for (const char* name : {"cuFuncLoad", "cuFuncGetName", "cuFuncGetParamInfo", "cuModuleGetFunctionCount",
                           "cuModuleEnumerateFunctions", "cuGraphNodeGetDependencies_v2"}) {
    symbol(name);
  }
}

std::string describe(CUresult result) {
  const char* text = nullptr;
  CU_TRY(cuGetErrorString, result, &text);
  return text != nullptr ? text : fmt::format("error {}", static_cast<int>(result));
}

void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw Error("{}: {}", call, describe(result));
}

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  CU(cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

uint32_t attribute_of(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  CU(cuFuncGetAttribute, &value, attribute, function);
  return value;
}

int current_device_attribute(CUdevice_attribute attribute) {
  CUdevice device = 0;
  CU(cuCtxGetDevice, &device);
  return attribute_of(device, attribute);
}

std::optional<std::pair<uint64_t, uint64_t>> range_around(uint64_t address) {
  CUdeviceptr start = 0;
  size_t size = 0;
  if (CU_TRY(cuMemGetAddressRange, &start, &size, address) == CUDA_SUCCESS) return std::pair(start, size);
  return current_device_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0 ? readable_mapping(address)
                                                                                   : std::nullopt;
}

CurrentContext::CurrentContext(CUcontext context) : pushed_(CU_TRY(cuCtxPushCurrent, context) == CUDA_SUCCESS) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only a missing function throws, and the constructor found its peer.
CurrentContext::~CurrentContext() {
  CUcontext popped = nullptr;
  if (pushed_) CU_TRY(cuCtxPopCurrent, &popped);
}

OwnCalls::OwnCalls(CUcontext context) : current_(context) {
  CU_TRY(cuThreadExchangeStreamCaptureMode, &capture_mode_);
  ++own_call_depth;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a missing function throws, and the constructor found this one.
OwnCalls::~OwnCalls() {
  --own_call_depth;
  CU_TRY(cuThreadExchangeStreamCaptureMode, &capture_mode_);
}

bool OwnCalls::in_progress() { return own_call_depth > 0; }

}  // namespace warpstop::driver
