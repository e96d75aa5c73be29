#pragma once

// Defines and exports the runtime's functions. They reach the devices only through the driver's public calls, so a
// tool sees those as it does under NVIDIA's runtime. A body throws Failure unless it succeeds.

#include <cuda_runtime_api.h>

#include <type_traits>

#include "runtime/simulated_cuda/failure.h"

namespace warpstop::simulated_cuda::cudart {

/// What must be there before a body runs.
enum class Needs : uint8_t { kNothing, kDriver, kContext };

/// Runs a body, and keeps its error as this thread's last.
cudaError_t run_call(Needs needs, bool per_thread, void (*body)(const void* closure), const void* closure);
/// Whether this thread's call is of a form in which a null stream is the thread's own.
bool uses_per_thread_stream();
/// A driver function's form for per-thread default streams, or `plain` if it has none.
void* per_thread_form(const char* name, void* plain);

inline void check(CUresult result) { require(result == CUDA_SUCCESS, result); }
/// For errors that only the runtime has.
inline void require_that(bool holds, cudaError_t otherwise) { require(holds, static_cast<CUresult>(otherwise)); }

template <auto kFunction, CallName kName>
auto* driver_function() {
  if (!uses_per_thread_stream()) return kFunction;
  static void* const twin = per_thread_form(kName.text, reinterpret_cast<void*>(kFunction));
  return reinterpret_cast<decltype(kFunction)>(twin);
}

template <auto kBody, Needs kNeeds, bool kPerThread>
struct Entry;

template <typename... Arguments, void (*kBody)(Arguments...), Needs kNeeds, bool kPerThread>
struct Entry<kBody, kNeeds, kPerThread> {
  static cudaError_t call(Arguments... given) {
    const auto closure = [&] { kBody(given...); };
    return run_call(
        kNeeds, kPerThread, [](const void* it) { (*static_cast<decltype(&closure)>(it))(); }, &closure);
  }
};

/// The body of a function that only calls the driver, with the same arguments.
template <auto kFunction, CallName kName>
struct Forward;

template <typename... Arguments, CUresult (*kFunction)(Arguments...), CallName kName>
struct Forward<kFunction, kName> {
  static void body(Arguments... given) { check(driver_function<kFunction, kName>()(given...)); }
};

/// Whether a body can stand for a declared function. Handles, enumerations and some structs are the driver's under
/// other names, so only the sizes are compared.
template <typename... Declared, typename... Taken>
constexpr bool takes_same_arguments(cudaError_t (*)(Declared...), void (*)(Taken...)) {
  return ((sizeof(Declared) == sizeof(Taken)) && ...);  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace warpstop::simulated_cuda::cudart

#define WARPSTOP_NAME_OF(function) #function
/// Calls a driver function, in the form that suits the runtime's call. The name is expanded first, as cuda.h maps it.
#define DRIVER(function, ...) check(driver_function<function, WARPSTOP_NAME_OF(function)>()(__VA_ARGS__))
#define FORWARDED(function) (Forward<function, WARPSTOP_NAME_OF(function)>::body)

/// Exports a body under a name that the headers need not declare.
#define RUNTIME_SYMBOL(name, needs, body) WARPSTOP_EXPORT(#name, of_##name, (&Entry<body, Needs::needs, false>::call))
/// The same, and its form for per-thread default streams. `suffix` is _ptsz or _ptds.
#define STREAM_SYMBOL(name, suffix, body) \
  RUNTIME_SYMBOL(name, kContext, body)    \
  WARPSTOP_EXPORT(#name #suffix, of_##name##suffix, (&Entry<body, Needs::kContext, true>::call))

#define RUNTIME_FUNCTION(name, needs, body)          \
  static_assert(takes_same_arguments(::name, body)); \
  RUNTIME_SYMBOL(name, needs, body)
#define STREAM_FUNCTION(name, suffix, body)          \
  static_assert(takes_same_arguments(::name, body)); \
  STREAM_SYMBOL(name, suffix, body)

/// Each begins a function's definition. Its body is do_NAME.
#define RUNTIME_CALL(name, needs, ...)     \
  void do_##name(__VA_ARGS__);             \
  RUNTIME_FUNCTION(name, needs, do_##name) \
  void do_##name(__VA_ARGS__)
#define RUNTIME_STREAM_CALL(name, suffix, ...) \
  void do_##name(__VA_ARGS__);                 \
  STREAM_FUNCTION(name, suffix, do_##name)     \
  void do_##name(__VA_ARGS__)
