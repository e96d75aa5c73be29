// Launches, and the attributes and occupancy of kernels.

#include <array>

#include "runtime/simulated_cuda/cudart/devices.h"
#include "runtime/simulated_cuda/cudart/registry.h"

namespace warpstop::simulated_cuda::cudart {
namespace {

/// What `<<<...>>>` gave. A launch's arguments may themselves make launches, so there is a stack of them.
struct Configuration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};
thread_local std::array<Configuration, 64> configurations;
thread_local size_t configuration_count = 0;

unsigned shared_size(size_t bytes) {
  require(bytes <= UINT32_MAX);
  return bytes;
}

/// Before CUDA 13, the runtime itself rejected sizes that no device has, with an error of its own.
void check_sizes(dim3 grid, dim3 block) {
  const auto is_within = [](dim3 size, dim3 most) {
    return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
  };
  require_that(kRuntimeVersion >= 13000 || (is_within(grid, {INT32_MAX, 65535, 65535}) &&
                                            is_within(block, {1024, 1024, 64}) && block.x * block.y * block.z <= 1024),
               cudaErrorInvalidConfiguration);
}

CUlaunchConfig driver_config(const cudaLaunchConfig_t* given) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  const dim3 grid = at(given).gridDim, block = given->blockDim;
  return {grid.x,
          grid.y,
          grid.z,
          block.x,
          block.y,
          block.z,
          shared_size(given->dynamicSmemBytes),
          given->stream,
          reinterpret_cast<CUlaunchAttribute*>(given->attrs),
          given->numAttrs};
}

void pop_configuration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
  require_that(configuration_count > 0, cudaErrorMissingConfiguration);
  const Configuration& top = configurations[--configuration_count];
  *grid = top.grid;
  *block = top.block;
  *shared = top.shared;
  *stream = top.stream;
}

void push_configuration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  require_that(configuration_count < configurations.size(), cudaErrorInvalidConfiguration);
  configurations[configuration_count++] = {grid, block, shared, stream};
}

}  // namespace

RUNTIME_SYMBOL(__cudaPushCallConfiguration, kNothing, push_configuration)
RUNTIME_SYMBOL(__cudaPopCallConfiguration, kNothing, pop_configuration)

RUNTIME_STREAM_CALL(cudaLaunchKernel, _ptsz, const void* function, dim3 grid, dim3 block, void** values, size_t shared,
                    cudaStream_t stream) {
  check_sizes(grid, block);
  DRIVER(cuLaunchKernel, kernel_of(function), grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_size(shared),
         stream, values, nullptr);
}
STREAM_SYMBOL(__cudaLaunchKernel, _ptsz, do_cudaLaunchKernel)

RUNTIME_STREAM_CALL(cudaLaunchCooperativeKernel, _ptsz, const void* function, dim3 grid, dim3 block, void** values,
                    size_t shared, cudaStream_t stream) {
  check_sizes(grid, block);
  DRIVER(cuLaunchCooperativeKernel, kernel_of(function), grid.x, grid.y, grid.z, block.x, block.y, block.z,
         shared_size(shared), stream, values);
}

RUNTIME_STREAM_CALL(cudaLaunchKernelExC, _ptsz, const cudaLaunchConfig_t* given, const void* function, void** values) {
  const CUlaunchConfig config = driver_config(given);
  check_sizes(given->gridDim, given->blockDim);
  DRIVER(cuLaunchKernelEx, &config, kernel_of(function), values, nullptr);
}

RUNTIME_CALL(cudaGetKernel, kDriver, CUfunction* kernel, const void* function) { at(kernel) = kernel_of(function); }
RUNTIME_CALL(cudaGetFuncBySymbol, kContext, CUfunction* loaded, const void* function) {
  at(loaded) = function_of(function);
}

RUNTIME_CALL(cudaFuncGetAttributes, kContext, cudaFuncAttributes* to, const void* function) {
  const auto get = [loaded = function_of(function)](CUfunction_attribute which) {
    int value = 0;
    check(cuFuncGetAttribute(&value, which, loaded));
    return value;
  };
  at(to).sharedSizeBytes = get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  to->constSizeBytes = get(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  to->localSizeBytes = get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  to->maxThreadsPerBlock = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  to->numRegs = get(CU_FUNC_ATTRIBUTE_NUM_REGS);
  to->ptxVersion = get(CU_FUNC_ATTRIBUTE_PTX_VERSION);
  to->binaryVersion = get(CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  to->cacheModeCA = get(CU_FUNC_ATTRIBUTE_CACHE_MODE_CA);
  to->maxDynamicSharedSizeBytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  to->preferredShmemCarveout = get(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  to->clusterDimMustBeSet = get(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET);
  to->requiredClusterWidth = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  to->requiredClusterHeight = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT);
  to->requiredClusterDepth = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
  to->clusterSchedulingPolicyPreference = get(CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
  to->nonPortableClusterSizeAllowed = get(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
}

RUNTIME_CALL(cudaFuncSetAttribute, kContext, const void* function, CUfunction_attribute which, int value) {
  DRIVER(cuFuncSetAttribute, function_of(function), which, value);
}

RUNTIME_CALL(cudaKernelSetAttributeForDevice, kDriver, CUkernel kernel, CUfunction_attribute which, int value,
             int device) {
  DRIVER(cuKernelSetAttribute, which, value, kernel, device);
}

RUNTIME_CALL(cudaFuncSetCacheConfig, kContext, const void* function, CUfunc_cache preference) {
  DRIVER(cuFuncSetCacheConfig, function_of(function), preference);
}

RUNTIME_CALL(cudaFuncGetName, kContext, const char** name, const void* function) {
  DRIVER(cuFuncGetName, name, function_of(function));
}

RUNTIME_CALL(cudaFuncGetParamInfo, kContext, const void* function, size_t index, size_t* offset, size_t* size) {
  DRIVER(cuFuncGetParamInfo, function_of(function), index, offset, size);
}

RUNTIME_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor, kContext, int* blocks, const void* function, int threads,
             size_t shared) {
  DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, blocks, function_of(function), threads, shared);
}

RUNTIME_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, kContext, int* blocks, const void* function,
             int threads, size_t shared, unsigned flags) {
  DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, blocks, function_of(function), threads, shared, flags);
}

RUNTIME_CALL(cudaOccupancyAvailableDynamicSMemPerBlock, kContext, size_t* shared, const void* function, int blocks,
             int threads) {
  DRIVER(cuOccupancyAvailableDynamicSMemPerBlock, shared, function_of(function), blocks, threads);
}

RUNTIME_CALL(cudaOccupancyMaxActiveClusters, kContext, int* clusters, const void* function,
             const cudaLaunchConfig_t* given) {
  const CUlaunchConfig config = driver_config(given);
  DRIVER(cuOccupancyMaxActiveClusters, clusters, function_of(function), &config);
}

RUNTIME_CALL(cudaOccupancyMaxPotentialClusterSize, kContext, int* size, const void* function,
             const cudaLaunchConfig_t* given) {
  const CUlaunchConfig config = driver_config(given);
  DRIVER(cuOccupancyMaxPotentialClusterSize, size, function_of(function), &config);
}

}  // namespace warpstop::simulated_cuda::cudart
