#pragma once

#include "runtime/simulated_cuda/cudart/entry.h"

namespace warpstop::simulated_cuda::cudart {

/// Of this library: 12080 or 13000.
extern const int kRuntimeVersion;

/// Makes the first device's primary context current, unless the thread has a context.
void ensure_context();
CUcontext current_context();
CUcontext primary_context(int device);

int device_attribute(CUdevice_attribute attribute, int device);

/// The fields that cudaDeviceProp has in every version. Those of features that the simulator lacks are zero.
template <typename Properties>
void describe_device(Properties* to, int device) {
  Properties& p = at(to) = {};
  check(cuDeviceGetName(p.name, sizeof p.name, device));
  check(cuDeviceGetUuid(&p.uuid, device));
  check(cuDeviceTotalMem(&p.totalGlobalMem, device));
#define FIELD(field, attribute) p.field = device_attribute(CU_DEVICE_ATTRIBUTE_##attribute, device)
  FIELD(major, COMPUTE_CAPABILITY_MAJOR);
  FIELD(minor, COMPUTE_CAPABILITY_MINOR);
  FIELD(multiProcessorCount, MULTIPROCESSOR_COUNT);
  FIELD(warpSize, WARP_SIZE);
  FIELD(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
  FIELD(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
  FIELD(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR);
  FIELD(maxThreadsDim[0], MAX_BLOCK_DIM_X);
  FIELD(maxThreadsDim[1], MAX_BLOCK_DIM_Y);
  FIELD(maxThreadsDim[2], MAX_BLOCK_DIM_Z);
  FIELD(maxGridSize[0], MAX_GRID_DIM_X);
  FIELD(maxGridSize[1], MAX_GRID_DIM_Y);
  FIELD(maxGridSize[2], MAX_GRID_DIM_Z);
  FIELD(regsPerBlock, MAX_REGISTERS_PER_BLOCK);
  FIELD(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR);
  FIELD(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK);
  FIELD(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  FIELD(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  FIELD(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK);
  FIELD(totalConstMem, TOTAL_CONSTANT_MEMORY);
  FIELD(memPitch, MAX_PITCH);
  FIELD(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH);
  FIELD(l2CacheSize, L2_CACHE_SIZE);
  FIELD(textureAlignment, TEXTURE_ALIGNMENT);
  FIELD(texturePitchAlignment, TEXTURE_PITCH_ALIGNMENT);
  FIELD(surfaceAlignment, SURFACE_ALIGNMENT);
  FIELD(pciBusID, PCI_BUS_ID);
  FIELD(asyncEngineCount, ASYNC_ENGINE_COUNT);
  FIELD(canMapHostMemory, CAN_MAP_HOST_MEMORY);
  FIELD(canUseHostPointerForRegisteredMem, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
  FIELD(clusterLaunch, CLUSTER_LAUNCH);
  FIELD(computePreemptionSupported, COMPUTE_PREEMPTION_SUPPORTED);
  FIELD(concurrentKernels, CONCURRENT_KERNELS);
  FIELD(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS);
  FIELD(cooperativeLaunch, COOPERATIVE_LAUNCH);
  FIELD(globalL1CacheSupported, GLOBAL_L1_CACHE_SUPPORTED);
  FIELD(localL1CacheSupported, LOCAL_L1_CACHE_SUPPORTED);
  FIELD(hostRegisterSupported, HOST_REGISTER_SUPPORTED);
  FIELD(managedMemory, MANAGED_MEMORY);
  FIELD(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED);
  FIELD(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED);
  FIELD(unifiedAddressing, UNIFIED_ADDRESSING);
#undef FIELD
}

}  // namespace warpstop::simulated_cuda::cudart
