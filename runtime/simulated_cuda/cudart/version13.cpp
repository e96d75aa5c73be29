// The functions of libcudart.so.13 that CUDA 12 had with other parameters.

#include "runtime/simulated_cuda/cudart/devices.h"
#include "runtime/simulated_cuda/cudart/graphs.h"

namespace warpstop::simulated_cuda::cudart {

const int kRuntimeVersion = CUDART_VERSION;

RUNTIME_FUNCTION(cudaGetDeviceProperties, kDriver, describe_device<cudaDeviceProp>)
RUNTIME_FUNCTION(cudaMemAdvise, kContext, FORWARDED(cuMemAdvise))
STREAM_FUNCTION(cudaMemPrefetchAsync, _ptsz, FORWARDED(cuMemPrefetchAsync))
STREAM_FUNCTION(cudaMemcpyBatchAsync, _ptsz, FORWARDED(cuMemcpyBatchAsync))
STREAM_FUNCTION(cudaStreamGetCaptureInfo, _ptsz, FORWARDED(cuStreamGetCaptureInfo))
STREAM_FUNCTION(cudaStreamUpdateCaptureDependencies, _ptsz, FORWARDED(cuStreamUpdateCaptureDependencies))
RUNTIME_FUNCTION(cudaGraphAddNode, kContext, add_any_node)
RUNTIME_FUNCTION(cudaGraphAddDependencies, kContext, FORWARDED(cuGraphAddDependencies))
RUNTIME_FUNCTION(cudaGraphRemoveDependencies, kContext, FORWARDED(cuGraphRemoveDependencies))
RUNTIME_FUNCTION(cudaGraphGetEdges, kContext, FORWARDED(cuGraphGetEdges))
RUNTIME_FUNCTION(cudaGraphNodeGetDependencies, kContext, FORWARDED(cuGraphNodeGetDependencies))
RUNTIME_FUNCTION(cudaGraphNodeGetDependentNodes, kContext, FORWARDED(cuGraphNodeGetDependentNodes))

}  // namespace warpstop::simulated_cuda::cudart
