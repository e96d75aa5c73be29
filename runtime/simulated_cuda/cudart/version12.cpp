// The functions of libcudart.so.12 that CUDA 13 changed or dropped. Its NAME is what CUDA 12 called NAME_v2.

#include "runtime/simulated_cuda/cudart/devices.h"
#include "runtime/simulated_cuda/cudart/graphs.h"

namespace warpstop::simulated_cuda::cudart {
namespace {

/// The layout of CUDA 12's cudaDeviceProp. Fields that stay zero are in unnamed runs.
struct DeviceProperties12 {
  char name[256];
  CUuuid uuid;
  int zeros0[3];
  size_t totalGlobalMem, sharedMemPerBlock;
  int regsPerBlock, warpSize;
  size_t memPitch;
  int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
  size_t totalConstMem;
  int major, minor;
  size_t textureAlignment, texturePitchAlignment;
  int deviceOverlap, multiProcessorCount, zeros1[2], canMapHostMemory, zeros2[41];
  size_t surfaceAlignment;
  int concurrentKernels, zeros3, pciBusID, zeros4[3], asyncEngineCount, unifiedAddressing, memoryClockRate;
  int memoryBusWidth, l2CacheSize, zeros5, maxThreadsPerMultiProcessor, streamPrioritiesSupported;
  int globalL1CacheSupported, localL1CacheSupported;
  size_t sharedMemPerMultiprocessor;
  int regsPerMultiprocessor, managedMemory, zeros6[5], concurrentManagedAccess, computePreemptionSupported;
  int canUseHostPointerForRegisteredMem, cooperativeLaunch, zeros7;
  size_t sharedMemPerBlockOptin;
  int zeros8[2], maxBlocksPerMultiProcessor, zeros9;
  size_t reservedSharedMemPerBlock;
  int hostRegisterSupported, zeros10[3], memoryPoolsSupported, zeros11[6], clusterLaunch, zeros12[64];
};
static_assert(sizeof(DeviceProperties12) == 1032);

void describe_device_12(DeviceProperties12* to, int device) {
  describe_device(to, device);
  to->clockRate = device_attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE, device);
  to->memoryClockRate = device_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device);
  to->deviceOverlap = device_attribute(CU_DEVICE_ATTRIBUTE_GPU_OVERLAP, device);
}

CUmemLocation location_of(int device) {
  return {device == cudaCpuDeviceId ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, device};
}

void advise(CUdeviceptr start, size_t size, CUmem_advise advice, int device) {
  DRIVER(cuMemAdvise, start, size, advice, location_of(device));
}

void prefetch(CUdeviceptr start, size_t size, int device, CUstream stream) {
  DRIVER(cuMemPrefetchAsync, start, size, location_of(device), 0, stream);
}

// These had no data for edges.

void capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                  const CUgraphNode** nodes, size_t* count) {
  DRIVER(cuStreamGetCaptureInfo, stream, status, id, graph, nodes, nullptr, count);
}

void update_capture(CUstream stream, CUgraphNode* nodes, size_t count, unsigned flags) {
  DRIVER(cuStreamUpdateCaptureDependencies, stream, nodes, nullptr, count, flags);
}

void add_node(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
              cudaGraphNodeParams* given) {
  add_any_node(node, graph, dependencies, nullptr, count, given);
}

template <auto kFunction, typename Nodes, typename Count>
void on_edges(CUgraph graph, Nodes from, Nodes to, Count count) {
  check(kFunction(graph, from, to, nullptr, count));
}

template <auto kFunction>
void list_neighbours(CUgraphNode node, CUgraphNode* nodes, size_t* count) {
  check(kFunction(node, nodes, nullptr, count));
}

}  // namespace

const int kRuntimeVersion = 12080;

RUNTIME_SYMBOL(cudaGetDeviceProperties_v2, kDriver, describe_device_12)
RUNTIME_SYMBOL(cudaThreadSynchronize, kContext, FORWARDED(cuCtxSynchronize))
RUNTIME_SYMBOL(cudaEventElapsedTime_v2, kContext, FORWARDED(cuEventElapsedTime))
RUNTIME_SYMBOL(cudaMemAdvise, kContext, advise)
RUNTIME_SYMBOL(cudaMemAdvise_v2, kContext, FORWARDED(cuMemAdvise))
STREAM_SYMBOL(cudaMemPrefetchAsync, _ptsz, prefetch)
STREAM_SYMBOL(cudaMemPrefetchAsync_v2, _ptsz, FORWARDED(cuMemPrefetchAsync))
STREAM_SYMBOL(cudaStreamGetCaptureInfo_v2, _ptsz, capture_info)
STREAM_SYMBOL(cudaStreamGetCaptureInfo_v3, _ptsz, FORWARDED(cuStreamGetCaptureInfo))
STREAM_SYMBOL(cudaStreamUpdateCaptureDependencies, _ptsz, update_capture)
STREAM_SYMBOL(cudaStreamUpdateCaptureDependencies_v2, _ptsz, FORWARDED(cuStreamUpdateCaptureDependencies))
RUNTIME_SYMBOL(cudaGraphAddNode, kContext, add_node)
RUNTIME_SYMBOL(cudaGraphAddNode_v2, kContext, add_any_node)
RUNTIME_SYMBOL(cudaGraphAddDependencies, kContext, (on_edges<cuGraphAddDependencies, const CUgraphNode*, size_t>))
RUNTIME_SYMBOL(cudaGraphAddDependencies_v2, kContext, FORWARDED(cuGraphAddDependencies))
RUNTIME_SYMBOL(cudaGraphRemoveDependencies, kContext, (on_edges<cuGraphRemoveDependencies, const CUgraphNode*, size_t>))
RUNTIME_SYMBOL(cudaGraphRemoveDependencies_v2, kContext, FORWARDED(cuGraphRemoveDependencies))
RUNTIME_SYMBOL(cudaGraphGetEdges, kContext, (on_edges<cuGraphGetEdges, CUgraphNode*, size_t*>))
RUNTIME_SYMBOL(cudaGraphGetEdges_v2, kContext, FORWARDED(cuGraphGetEdges))
RUNTIME_SYMBOL(cudaGraphNodeGetDependencies, kContext, list_neighbours<cuGraphNodeGetDependencies>)
RUNTIME_SYMBOL(cudaGraphNodeGetDependencies_v2, kContext, FORWARDED(cuGraphNodeGetDependencies))
RUNTIME_SYMBOL(cudaGraphNodeGetDependentNodes, kContext, list_neighbours<cuGraphNodeGetDependentNodes>)
RUNTIME_SYMBOL(cudaGraphNodeGetDependentNodes_v2, kContext, FORWARDED(cuGraphNodeGetDependentNodes))

}  // namespace warpstop::simulated_cuda::cudart
