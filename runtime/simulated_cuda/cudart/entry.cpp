// What surrounds every call of the runtime, and its errors.

#include "runtime/simulated_cuda/cudart/entry.h"

#include <dlfcn.h>

#include <string>
#include <utility>

#include "runtime/simulated_cuda/cudart/devices.h"

namespace warpstop::simulated_cuda {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local bool in_per_thread_form = false;

const char* error_name(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "cudaSuccess";
#define ERROR(name) \
  case name:        \
    return #name;
#include "runtime_errors.inc"
#undef ERROR
    default: return "unrecognized error code";
  }
}

}  // namespace

int not_supported() { return last_error = cudaErrorNotSupported; }

namespace cudart {

cudaError_t run_call(Needs needs, bool per_thread, void (*body)(const void*), const void* closure) {
  const bool outer_form = std::exchange(in_per_thread_form, per_thread);
  cudaError_t result = cudaSuccess;
  try {
    if (needs != Needs::kNothing) check(cuInit(0));
    if (needs == Needs::kContext) ensure_context();
    body(closure);
  } catch (const Failure& failure) {
    result = static_cast<cudaError_t>(failure.result);
  } catch (const std::bad_alloc&) {
    result = cudaErrorMemoryAllocation;
  }
  in_per_thread_form = outer_form;
  if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
  return result;
}

bool uses_per_thread_stream() { return in_per_thread_form; }

void* per_thread_form(const char* name, void* plain) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  for (const char* suffix : {"_ptsz", "_ptds"}) {
    if (void* twin = dlsym(driver, (std::string(name) + suffix).c_str())) return twin;
  }
  return plain;
}

}  // namespace cudart
}  // namespace warpstop::simulated_cuda

#pragma GCC visibility push(default)
extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(warpstop::simulated_cuda::last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return warpstop::simulated_cuda::last_error; }
const char* cudaGetErrorName(cudaError_t error) { return warpstop::simulated_cuda::error_name(error); }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorInvalidConfiguration) return "invalid configuration argument";
  const char* text = nullptr;
  const bool has_words = cuGetErrorString(static_cast<CUresult>(error), &text) == CUDA_SUCCESS &&
                         !std::string_view(text).starts_with("CUDA_ERROR");
  return has_words ? text : cudaGetErrorName(error);
}
}
#pragma GCC visibility pop
