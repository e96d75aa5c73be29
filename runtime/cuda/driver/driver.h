#pragma once

// The CUDA driver, opened at run time so that everything else works on a machine without one.

#include <cuda.h>

#include <optional>
#include <string>
#include <utility>

namespace warpstop::driver {

/// Throws an Error if there is no driver, or if it is too old to have the function.
void* symbol(const char* name);

/// The CUDA that the driver is for: 12040 for 12.4. It needs no cuInit.
int cuda_version();
/// Throws an Error that says what to install, unless the driver has all that debugging a program needs.
void require_recent_driver();

std::string describe(CUresult result);
/// Throws an Error that names the call and the driver's reason.
void check(CUresult result, const char* call);

int attribute_of(CUdevice device, CUdevice_attribute attribute);
int current_device_attribute(CUdevice_attribute attribute);
uint32_t attribute_of(CUfunction function, CUfunction_attribute attribute);

/// The start and size of the memory around an address, if kernels of the current context may use it: an allocation of
/// any origin, or, on a device that can reach pageable memory, one of the process's own mappings.
std::optional<std::pair<uint64_t, uint64_t>> range_around(uint64_t address);

#define WARPSTOP_QUOTE(text) #text
/// Calls a driver function and gives its result. The name is expanded first, since cuda.h maps it to a version.
#define CU_TRY(function, ...)                                                                          \
  ([] {                                                                                                \
    static const auto driver_entry =                                                                   \
        reinterpret_cast<decltype(&(function))>(::warpstop::driver::symbol(WARPSTOP_QUOTE(function))); \
    return driver_entry;                                                                               \
  }()(__VA_ARGS__))
/// Calls a driver function, and throws an Error if it fails.
#define CU(function, ...) ::warpstop::driver::check(CU_TRY(function, __VA_ARGS__), #function)

/// Makes a context current for a while. One that has been destroyed cannot be: calls then fail, and say so.
class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context);
  ~CurrentContext();
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  bool pushed_;
};

/// Surrounds the debugger's own driver calls. They go to the context given, interception passes them over, and they
/// do not break a stream capture that another thread has begun.
class OwnCalls {
 public:
  explicit OwnCalls(CUcontext context);
  ~OwnCalls();
  OwnCalls(const OwnCalls&) = delete;
  OwnCalls& operator=(const OwnCalls&) = delete;

  static bool in_progress();

 private:
  CurrentContext current_;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace warpstop::driver
