#include "runtime/cuda/intercept/graphs.h"

#include <algorithm>
#include <array>

#include "runtime/cuda/intercept/arguments.h"
#include "runtime/cuda/intercept/subscription.h"
#include "support/error.h"

namespace warpstop::intercept {
namespace {

// The calls of each of these lists begin with the same parameters.
constexpr auto kInstantiations = std::to_array<CUpti_CallbackId>(
    {CALL(cuGraphInstantiate), CALL(cuGraphInstantiate_v2), CALL(cuGraphInstantiateWithFlags),
     CALL(cuGraphInstantiateWithParams), CALL(cuGraphInstantiateWithParams_ptsz)});
constexpr auto kChanges = std::to_array<CUpti_CallbackId>(
    {CALL(cuGraphExecUpdate), CALL(cuGraphExecUpdate_v2), CALL(cuGraphNodeSetEnabled), CALL(cuGraphExecNodeSetParams),
     CALL(cuGraphExecKernelNodeSetParams), CALL(cuGraphExecKernelNodeSetParams_v2),
     CALL(cuGraphExecMemcpyNodeSetParams), CALL(cuGraphExecMemsetNodeSetParams), CALL(cuGraphExecHostNodeSetParams),
     CALL(cuGraphExecChildGraphNodeSetParams), CALL(cuGraphExecEventRecordNodeSetEvent),
     CALL(cuGraphExecEventWaitNodeSetEvent)});

/// Each version of a node's parameters begins with the one before it.
template <typename Newer, typename Older>
void widen(Newer& to, const Older& from) {
  static_assert(sizeof to >= sizeof from);
  std::memcpy(&to, &from, sizeof from);
}

/// What one of the calls that set a node's parameters was given, in the form of the most general one.
CUgraphNodeParams new_parameters(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  CUgraphNodeParams all{};
  switch (call) {
    case CALL(cuGraphExecKernelNodeSetParams):
      widen(all.kernel, *arguments<cuGraphExecKernelNodeSetParams_params>(data).nodeParams);
      all.type = CU_GRAPH_NODE_TYPE_KERNEL;
      return all;
    case CALL(cuGraphExecKernelNodeSetParams_v2):
      widen(all.kernel, *arguments<cuGraphExecKernelNodeSetParams_v2_params>(data).nodeParams);
      all.type = CU_GRAPH_NODE_TYPE_KERNEL;
      return all;
    case CALL(cuGraphExecMemcpyNodeSetParams):
      all.memcpy.copyParams = *arguments<cuGraphExecMemcpyNodeSetParams_params>(data).copyParams;
      all.type = CU_GRAPH_NODE_TYPE_MEMCPY;
      return all;
    case CALL(cuGraphExecMemsetNodeSetParams):
      widen(all.memset, *arguments<cuGraphExecMemsetNodeSetParams_params>(data).memsetParams);
      all.type = CU_GRAPH_NODE_TYPE_MEMSET;
      return all;
    case CALL(cuGraphExecHostNodeSetParams):
      widen(all.host, *arguments<cuGraphExecHostNodeSetParams_params>(data).nodeParams);
      all.type = CU_GRAPH_NODE_TYPE_HOST;
      return all;
    case CALL(cuGraphExecChildGraphNodeSetParams):
      all.graph.graph = arguments<cuGraphExecChildGraphNodeSetParams_params>(data).childGraph;
      all.type = CU_GRAPH_NODE_TYPE_GRAPH;
      return all;
    case CALL(cuGraphExecEventRecordNodeSetEvent):
      all.eventRecord.event = arguments<cuGraphExecEventRecordNodeSetEvent_params>(data).event;
      all.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD;
      return all;
    case CALL(cuGraphExecEventWaitNodeSetEvent):
      all.eventWait.event = arguments<cuGraphExecEventWaitNodeSetEvent_params>(data).event;
      all.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT;
      return all;
    default: return *arguments<cuGraphExecNodeSetParams_params>(data).nodeParams;
  }
}

}  // namespace

std::span<const CUpti_CallbackId> Graphs::calls() {
  static constexpr std::array<CUpti_CallbackId, 1> kDestruction{CALL(cuGraphExecDestroy)};
  static const auto& all = *new auto(joined({kDestruction, kInstantiations, kChanges}));
  return all;
}

void Graphs::note_entry(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  if (call != CALL(cuGraphExecDestroy)) return;
  const std::lock_guard lock(mutex_);
  graphs_.erase(arguments<cuGraphExecDestroy_params>(data).hGraphExec);
}

void Graphs::note_success(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  if (is_among(call, kInstantiations)) {
    const auto& given = arguments<cuGraphInstantiateWithFlags_params>(data);
    add(*given.phGraphExec, given.hGraph);
  } else if (is_among(call, kChanges)) {
    note_change(call, data);
  }
}

void Graphs::add(CUgraphExec executable, CUgraph graph) {
  cuuint64_t flags = 0;
  CU(cuGraphExecGetFlags, executable, &flags);
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) has_device_graphs_ = true;
  auto read = std::make_shared<Graph>(Graph::read(graph));
  if (!std::ranges::all_of(kChanges, is_reported)) {
    read->obstruct("could be changed in a way that only CUPTI 12.2 and later report");
  }
  if (!read->memory().allocated.empty() || !read->memory().freed.empty()) has_memory_nodes_ = true;
  const std::lock_guard lock(mutex_);
  graphs_[executable] = std::move(read);
}

void Graphs::note_change(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  const auto& given = arguments<cuGraphNodeSetEnabled_params>(data);
  const auto graph = std::const_pointer_cast<Graph>(find(given.hGraphExec));
  if (!graph) return;
  try {
    if (call == CALL(cuGraphExecUpdate) || call == CALL(cuGraphExecUpdate_v2)) {
      graph->update(Graph::read(arguments<cuGraphExecUpdate_v2_params>(data).hGraph));
    } else if (call == CALL(cuGraphNodeSetEnabled)) {
      graph->enable(given.hNode, given.isEnabled != 0);
    } else {
      graph->change(given.hNode, new_parameters(call, data));
    }
  } catch (const std::exception& error) {
    graph->lose_track(fmt::format("was changed in a way that could not be followed ({})", error.what()));
  }
}

std::shared_ptr<const Graph> Graphs::find(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  const auto found = graphs_.find(executable);
  return found != graphs_.end() ? found->second : nullptr;
}

}  // namespace warpstop::intercept
