#include "runtime/cuda/driver/driver.h"

#include <dlfcn.h>

#include "support/error.h"

namespace warpstop::driver {
namespace {

thread_local unsigned own_call_depth = 0;

void* open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error("there is no CUDA driver ({})", dlerror());
  return library;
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
