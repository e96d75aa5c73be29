#pragma once

#include "runtime/simulated_cuda/cudart/entry.h"

namespace warpstop::simulated_cuda::cudart {

/// CUDA 13's cudaGraphAddNode.
void add_any_node(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, const CUgraphEdgeData* edges,
                  size_t count, cudaGraphNodeParams* given);

}  // namespace warpstop::simulated_cuda::cudart
