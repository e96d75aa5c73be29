#include "instrumentation/driver/driver.h"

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

std::string describe(CUresult result) {
  const char* text = nullptr;
  CU_TRY(cuGetErrorString, result, &text);
  return text != nullptr ? text : fmt::format("error {}", static_cast<int>(result));
}

void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw Error("{}: {}", call, describe(result));
}

// A context that has been destroyed cannot be pushed. The calls made inside then fail, and say so.
OwnCalls::OwnCalls(CUcontext context) : pushed_(CU_TRY(cuCtxPushCurrent, context) == CUDA_SUCCESS) {
  CU_TRY(cuThreadExchangeStreamCaptureMode, &capture_mode_);
  ++own_call_depth;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a missing function throws, and the constructor found their peers.
OwnCalls::~OwnCalls() {
  --own_call_depth;
  CU_TRY(cuThreadExchangeStreamCaptureMode, &capture_mode_);
  CUcontext popped = nullptr;
  if (pushed_) CU_TRY(cuCtxPopCurrent, &popped);
}

bool OwnCalls::in_progress() { return own_call_depth > 0; }

}  // namespace warpstop::driver
