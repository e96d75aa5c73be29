#include "runtime/cuda/driver/launching.h"

#include <array>
#include <memory>
#include <vector>

namespace warpstop::driver {
namespace {

constexpr uint64_t kLargestPortableCluster = 8;

std::vector<CUlaunchAttribute> cluster_attributes(const LaunchShape& shape) {
  if (!shape.has_clusters()) return {};
  CUlaunchAttribute attribute{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  attribute.value.clusterDim = {shape.cluster.x, shape.cluster.y, shape.cluster.z};
  return {attribute};
}

CUlaunchConfig config_for(const LaunchShape& shape, CUstream stream, std::span<CUlaunchAttribute> attributes) {
  return {
      shape.grid.x,  shape.grid.y,         shape.grid.z, shape.block.x,     shape.block.y,
      shape.block.z, shape.dynamic_shared, stream,       attributes.data(), static_cast<unsigned>(attributes.size())};
}

}  // namespace

void allow_shape(CUfunction function, const LaunchShape& shape) {
  if (shape.dynamic_shared > 0) {
    CU(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
       static_cast<int>(shape.dynamic_shared));
  }
  if (shape.cluster.volume() > kLargestPortableCluster) {
    CU(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  }
}

uint32_t resident_blocks(CUfunction function, const LaunchShape& shape) {
  int count = 0;
  if (shape.cluster.volume() > 1) {
    std::vector<CUlaunchAttribute> attributes = cluster_attributes(shape);
    const CUlaunchConfig config = config_for(shape, nullptr, attributes);
    const CUresult result = CU_TRY(cuOccupancyMaxActiveClusters, &count, function, &config);
    if (result == CUDA_ERROR_INVALID_CLUSTER_SIZE) return 0;
    check(result, "cuOccupancyMaxActiveClusters");
    return count * shape.cluster.volume();
  }
  CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &count, function, static_cast<int>(shape.threads_per_block()),
     shape.dynamic_shared);
  return count * current_device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

void launch(CUfunction function, const LaunchShape& shape, CUstream stream, ByteView parameters) {
  std::vector<CUlaunchAttribute> attributes = cluster_attributes(shape);
  if (shape.cooperative)
    attributes.emplace_back(CUlaunchAttribute{CU_LAUNCH_ATTRIBUTE_COOPERATIVE}).value.cooperative = 1;
  const CUlaunchConfig config = config_for(shape, stream, attributes);
  size_t size = parameters.size();
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<std::byte*>(parameters.data()),
                             CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  CU(cuLaunchKernelEx, &config, function, nullptr, size == 0 ? nullptr : extra.data());
}

CUgraphExec instantiate(const CUDA_KERNEL_NODE_PARAMS* only_kernel) {
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  CUgraphExec executable = nullptr;
  CU(cuGraphCreate, &graph, 0);
  const auto destroy = [](CUgraph made) { CU_TRY(cuGraphDestroy, made); };
  const std::unique_ptr<CUgraph_st, decltype(destroy)> owned(graph, destroy);
  if (only_kernel != nullptr) CU(cuGraphAddKernelNode_v2, &node, graph, nullptr, 0, only_kernel);
  CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  return executable;
}

}  // namespace warpstop::driver
