// The way into the driver: its start, and what surrounds every call.

#include "runtime/simulated_cuda/driver/entry.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <mutex>

#include "runtime/simulated_cuda/driver/callbacks.h"
#include "runtime/simulated_cuda/driver/system.h"

namespace warpstop::simulated_cuda {
namespace {

std::atomic<System*> the_system = nullptr;  // never destroyed: calls come until the process is gone
thread_local bool per_thread_form = false;

template <typename Body>
CUresult result_of(Body body) {
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    return failure.result;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    report(error.what());
    return CUDA_ERROR_UNKNOWN;
  }
}

/// Starts the tool that the environment names, as the real driver does.
void inject() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* tool = path != nullptr && *path != 0 ? dlopen(path, RTLD_NOW) : nullptr;
  if (void* start = tool != nullptr ? dlsym(tool, "InitializeInjection") : nullptr)
    reinterpret_cast<int (*)()>(start)();
}

CUresult initialize() {
  static std::recursive_mutex mutex;  // the tool may call back
  static std::optional<CUresult> outcome;
  const std::lock_guard lock(mutex);
  // A forked child has the outcome, but no system.
  if (outcome) return *outcome == CUDA_SUCCESS && the_system == nullptr ? CUDA_ERROR_NOT_INITIALIZED : *outcome;
  outcome = result_of([] { the_system = new System(Settings::read()); });
  if (*outcome != CUDA_SUCCESS) return *outcome;
  pthread_atfork(nullptr, nullptr, [] { the_system = nullptr; });
  inject();
  return CUDA_SUCCESS;
}

}  // namespace

System& system() { return *the_system; }

bool uses_per_thread_stream() { return per_thread_form; }

CUresult perform(const Call& call) {
  if (the_system == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  TracedCall traced(call);
  const std::string_view name = call.name;
  const bool outer_form = std::exchange(per_thread_form, name.ends_with("_ptsz") || name.ends_with("_ptds"));
  const CUresult result = result_of([&] {
    const std::lock_guard lock(system().mutex);
    call.run(call.arguments);
  });
  per_thread_form = outer_form;
  return traced.end(result);
}

int not_supported() { return CUDA_ERROR_NOT_SUPPORTED; }

}  // namespace warpstop::simulated_cuda

extern "C" __attribute__((visibility("default"))) CUresult cuInit(unsigned flags) {
  return flags == 0 ? warpstop::simulated_cuda::initialize() : CUDA_ERROR_INVALID_VALUE;
}
