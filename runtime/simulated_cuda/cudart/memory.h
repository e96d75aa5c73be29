#pragma once

#include "runtime/simulated_cuda/cudart/entry.h"

namespace warpstop::simulated_cuda::cudart {

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Copies, in the driver's most general form.
CUDA_MEMCPY3D linear_copy(void* to, const void* from, size_t size, cudaMemcpyKind kind);
CUDA_MEMCPY3D volume_copy(const cudaMemcpy3DParms* given);

/// The address of some bytes of a variable. Throws Failure if they do not lie inside it.
void* inside_symbol(const void* symbol, size_t offset, size_t size);

/// The bytes of each element.
size_t element_size(CUarray array);

}  // namespace warpstop::simulated_cuda::cudart
