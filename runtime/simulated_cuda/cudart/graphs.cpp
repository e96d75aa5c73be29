// The nodes of graphs whose parameters the driver takes in another form.

#include "runtime/simulated_cuda/cudart/graphs.h"

#include <cstring>

#include "runtime/simulated_cuda/cudart/devices.h"
#include "runtime/simulated_cuda/cudart/memory.h"
#include "runtime/simulated_cuda/cudart/registry.h"

namespace warpstop::simulated_cuda::cudart {
namespace {

template <typename Given>
CUDA_KERNEL_NODE_PARAMS kernel_node(const Given* given) {
  const dim3 grid = at(given).gridDim, block = given->blockDim;
  return {function_of(given->func), grid.x,      grid.y, grid.z, block.x, block.y, block.z, given->sharedMemBytes,
          given->kernelParams,      given->extra};
}

/// The two structs are laid out alike, but for kernels, copies, and contexts that only the driver's names.
CUgraphNodeParams any_node(const cudaGraphNodeParams* given) {
  static_assert(sizeof(CUgraphNodeParams) == sizeof(cudaGraphNodeParams));
  CUgraphNodeParams node;
  std::memcpy(&node, &at(given), sizeof node);
  if (given->type == cudaGraphNodeTypeKernel) {
    const CUDA_KERNEL_NODE_PARAMS kernel = kernel_node(&given->kernel);
    std::memcpy(&node.kernel, &kernel, sizeof kernel);
  }
  if (given->type == cudaGraphNodeTypeMemcpy)
    node.memcpy = {0, 0, current_context(), volume_copy(&given->memcpy.copyParams)};
  if (given->type == cudaGraphNodeTypeMemset) node.memset.ctx = current_context();
  if (given->type == cudaGraphNodeTypeConditional) node.conditional.ctx = current_context();
  return node;
}

CUDA_MEMCPY3D to_symbol_node(const void* symbol, const void* from, size_t size, size_t offset, cudaMemcpyKind kind) {
  return linear_copy(inside_symbol(symbol, offset, size), from, size, kind);
}

CUDA_MEMCPY3D from_symbol_node(void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind) {
  return linear_copy(to, inside_symbol(symbol, offset, size), size, kind);
}

/// The three calls for a node whose copy `kDescribe` describes.
template <auto kDescribe>
struct CopyNode;

template <typename... Arguments, CUDA_MEMCPY3D (*kDescribe)(Arguments...)>
struct CopyNode<kDescribe> {
  static void add(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count, Arguments... given) {
    const CUDA_MEMCPY3D copy = kDescribe(given...);
    DRIVER(cuGraphAddMemcpyNode, node, graph, dependencies, count, &copy, current_context());
  }
  static void set(CUgraphNode node, Arguments... given) {
    const CUDA_MEMCPY3D copy = kDescribe(given...);
    DRIVER(cuGraphMemcpyNodeSetParams, node, &copy);
  }
  static void set_in_executable(CUgraphExec executable, CUgraphNode node, Arguments... given) {
    const CUDA_MEMCPY3D copy = kDescribe(given...);
    DRIVER(cuGraphExecMemcpyNodeSetParams, executable, node, &copy, current_context());
  }
};

}  // namespace

void add_any_node(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, const CUgraphEdgeData* edges,
                  size_t count, cudaGraphNodeParams* given) {
  CUgraphNodeParams made = any_node(given);
  DRIVER(cuGraphAddNode, node, graph, dependencies, edges, count, &made);
  if (given->type == cudaGraphNodeTypeMemAlloc) given->alloc.dptr = reinterpret_cast<void*>(made.alloc.dptr);
  if (given->type == cudaGraphNodeTypeConditional) given->conditional.phGraph_out = made.conditional.phGraph_out;
}

RUNTIME_CALL(cudaGraphNodeSetParams, kContext, CUgraphNode node, cudaGraphNodeParams* given) {
  CUgraphNodeParams parameters = any_node(given);
  DRIVER(cuGraphNodeSetParams, node, &parameters);
}

RUNTIME_CALL(cudaGraphExecNodeSetParams, kContext, CUgraphExec executable, CUgraphNode node,
             cudaGraphNodeParams* given) {
  CUgraphNodeParams parameters = any_node(given);
  DRIVER(cuGraphExecNodeSetParams, executable, node, &parameters);
}

RUNTIME_CALL(cudaGraphAddKernelNode, kContext, CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
             size_t count, const cudaKernelNodeParams* given) {
  const CUDA_KERNEL_NODE_PARAMS kernel = kernel_node(given);
  DRIVER(cuGraphAddKernelNode, node, graph, dependencies, count, &kernel);
}

RUNTIME_CALL(cudaGraphKernelNodeSetParams, kContext, CUgraphNode node, const cudaKernelNodeParams* given) {
  const CUDA_KERNEL_NODE_PARAMS kernel = kernel_node(given);
  DRIVER(cuGraphKernelNodeSetParams, node, &kernel);
}

RUNTIME_CALL(cudaGraphExecKernelNodeSetParams, kContext, CUgraphExec executable, CUgraphNode node,
             const cudaKernelNodeParams* given) {
  const CUDA_KERNEL_NODE_PARAMS kernel = kernel_node(given);
  DRIVER(cuGraphExecKernelNodeSetParams, executable, node, &kernel);
}

RUNTIME_CALL(cudaGraphKernelNodeGetParams, kContext, CUgraphNode node, cudaKernelNodeParams* to) {
  CUDA_KERNEL_NODE_PARAMS k{};
  DRIVER(cuGraphKernelNodeGetParams, node, &k);
  at(to) = {host_function_of(k.func),
            {k.gridDimX, k.gridDimY, k.gridDimZ},
            {k.blockDimX, k.blockDimY, k.blockDimZ},
            k.sharedMemBytes,
            k.kernelParams,
            k.extra};
}

#define COPY_NODE_FUNCTIONS(form, describe)                                               \
  RUNTIME_FUNCTION(cudaGraphAddMemcpyNode##form, kContext, CopyNode<describe>::add)       \
  RUNTIME_FUNCTION(cudaGraphMemcpyNodeSetParams##form, kContext, CopyNode<describe>::set) \
  RUNTIME_FUNCTION(cudaGraphExecMemcpyNodeSetParams##form, kContext, CopyNode<describe>::set_in_executable)

COPY_NODE_FUNCTIONS(, volume_copy)
COPY_NODE_FUNCTIONS(1D, linear_copy)
COPY_NODE_FUNCTIONS(ToSymbol, to_symbol_node)
COPY_NODE_FUNCTIONS(FromSymbol, from_symbol_node)

RUNTIME_CALL(cudaGraphAddMemsetNode, kContext, CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
             size_t count, const CUDA_MEMSET_NODE_PARAMS* fill) {
  DRIVER(cuGraphAddMemsetNode, node, graph, dependencies, count, fill, current_context());
}

RUNTIME_CALL(cudaGraphExecMemsetNodeSetParams, kContext, CUgraphExec executable, CUgraphNode node,
             const CUDA_MEMSET_NODE_PARAMS* fill) {
  DRIVER(cuGraphExecMemsetNodeSetParams, executable, node, fill, current_context());
}

RUNTIME_CALL(cudaGraphConditionalHandleCreate, kContext, CUgraphConditionalHandle* handle, CUgraph graph,
             unsigned initial, unsigned flags) {
  DRIVER(cuGraphConditionalHandleCreate, handle, graph, current_context(), initial, flags);
}

}  // namespace warpstop::simulated_cuda::cudart
