#pragma once

// The fat binaries, kernels and variables that nvcc's start-up code registers. Each is loaded when it is first used.

#include "runtime/simulated_cuda/cudart/entry.h"

namespace warpstop::simulated_cuda::cudart {

/// Takes the address of a `__global__` function, or a cudaKernel_t. Gives a handle that the driver's launches take.
CUfunction kernel_of(const void* function);
/// The same kernel, loaded in the current context.
CUfunction function_of(const void* function);
/// The address of the `__global__` function that a driver's function was registered for, or else that function.
void* host_function_of(CUfunction function);

struct Variable {
  CUdeviceptr start = 0;
  size_t size = 0;
};
/// Takes the host's address of a `__device__`, `__constant__` or `__managed__` variable.
Variable variable_of(const void* symbol);

void load_all_modules();

}  // namespace warpstop::simulated_cuda::cudart
