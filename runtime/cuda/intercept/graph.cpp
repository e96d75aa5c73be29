#include "runtime/cuda/intercept/graph.h"

#include <algorithm>
#include <map>
#include <queue>

#include "runtime/cuda/intercept/kernel_call.h"
#include "support/error.h"

namespace warpstop::intercept {
namespace {

using Operation = Graph::Operation;

CUfunction loaded_function(CUfunction handle) {
  if (CUmodule module = nullptr; CU_TRY(cuFuncGetModule, &module, handle) == CUDA_SUCCESS) return handle;
  CU(cuKernelGetFunction, &handle, reinterpret_cast<CUkernel>(handle));
  return handle;
}

/// From the driver, because the cubin is not parsed unless a breakpoint needs it.
std::vector<cubin::Parameter> parameter_layout(CUfunction function) {
  std::vector<cubin::Parameter> layout;
  size_t offset = 0, size = 0;
  CUresult result = CUDA_SUCCESS;
  while ((result = CU_TRY(cuFuncGetParamInfo, function, layout.size(), &offset, &size)) == CUDA_SUCCESS) {
    layout.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(size)});
  }
  if (result != CUDA_ERROR_INVALID_VALUE) driver::check(result, "cuFuncGetParamInfo");
  return layout;
}

template <typename Parameters>
CUfunction function_of_node(const Parameters& given) {
  return loaded_function(given.func != nullptr ? given.func : reinterpret_cast<CUfunction>(given.kern));
}

/// `shape` has the node's attributes, which its parameters leave alone.
template <typename Parameters>
Graph::Kernel kernel_step(const Parameters& given, LaunchShape shape) {
  shape.grid = {given.gridDimX, given.gridDimY, given.gridDimZ};
  shape.block = {given.blockDimX, given.blockDimY, given.blockDimZ};
  shape.dynamic_shared = given.sharedMemBytes;
  CUfunction function = function_of_node(given);
  const KernelCall call{function, shape, given.kernelParams, given.extra};
  return {function, shape, call.parameters(parameter_layout(function))};
}

CUdeviceptr linear_address(CUmemorytype type, const void* host, CUdeviceptr device) {
  return type == CU_MEMORYTYPE_HOST ? reinterpret_cast<CUdeviceptr>(host) : device;
}

Operation copy_step(const CUDA_MEMCPY3D& copy) {
  const bool linear = copy.Height == 1 && copy.Depth == 1 && copy.srcY + copy.srcZ + copy.dstY + copy.dstZ == 0 &&
                      copy.srcMemoryType != CU_MEMORYTYPE_ARRAY && copy.dstMemoryType != CU_MEMORYTYPE_ARRAY;
  if (!linear) return [copy](CUstream stream) { CU(cuMemcpy3DAsync, &copy, stream); };
  // Such a node may have pitches that the three-dimensional call would reject.
  const CUdeviceptr to = linear_address(copy.dstMemoryType, copy.dstHost, copy.dstDevice) + copy.dstXInBytes;
  const CUdeviceptr from = linear_address(copy.srcMemoryType, copy.srcHost, copy.srcDevice) + copy.srcXInBytes;
  return [to, from, size = copy.WidthInBytes](CUstream stream) { CU(cuMemcpyAsync, to, from, size, stream); };
}

template <typename Parameters>
Operation fill_step(const Parameters& fill) {
  return [fill](CUstream stream) {
    const size_t pitch = fill.height > 1 ? fill.pitch : fill.width * fill.elementSize;
    if (fill.elementSize == 1) CU(cuMemsetD2D8Async, fill.dst, pitch, fill.value, fill.width, fill.height, stream);
    if (fill.elementSize == 2) CU(cuMemsetD2D16Async, fill.dst, pitch, fill.value, fill.width, fill.height, stream);
    if (fill.elementSize == 4) CU(cuMemsetD2D32Async, fill.dst, pitch, fill.value, fill.width, fill.height, stream);
  };
}

Operation host_step(CUhostFn function, void* data) {
  return [function, data](CUstream stream) { CU(cuLaunchHostFunc, stream, function, data); };
}

Operation record_step(CUevent event) {
  return [event](CUstream stream) { CU(cuEventRecord, event, stream); };
}

Operation wait_step(CUevent event) {
  return [event](CUstream stream) { CU(cuStreamWaitEvent, stream, event, 0); };
}

CUkernelNodeAttrValue node_attribute(CUgraphNode node, CUkernelNodeAttrID id) {
  CUkernelNodeAttrValue value{};
  CU(cuGraphKernelNodeGetAttribute, node, id, &value);
  return value;
}

LaunchShape shape_by_attributes(CUgraphNode node) {
  KernelCall attributes;
  for (const auto id : {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}) {
    attributes.apply(id, node_attribute(node, id));
  }
  return attributes.shape;
}

bool is_device_updatable(CUgraphNode node) {
  const auto value = node_attribute(node, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE);
  return value.deviceUpdatableKernelNode.deviceUpdatable != 0;
}

const char* obstacle_of(CUgraphNodeType type) {
  switch (type) {
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return "has a conditional node";
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return "has a node that allocates or frees memory";
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return "has a node of stream memory operations";
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT: return "has an external semaphore's node";
    default: return "has a kind of node that is not known";
  }
}

/// CUDA 12.3 gave edges data, which the older call refuses to drop.
std::vector<CUgraphNode> dependencies_of(CUgraphNode node) {
  size_t count = 0;
  CU(cuGraphNodeGetDependencies_v2, node, nullptr, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> edges(count);
  if (count > 0) CU(cuGraphNodeGetDependencies_v2, node, nodes.data(), edges.data(), &count);
  return nodes;
}

}  // namespace

Graph Graph::read(CUgraph graph) {
  Graph made;
  try {
    made.read_nodes(graph);
  } catch (const Error& error) {
    made.lose_track(fmt::format("could not be read ({})", error.what()));
  }
  return made;
}

void Graph::obstruct(std::string obstacle) {
  if (obstacle_.empty()) obstacle_ = std::move(obstacle);
}

void Graph::lose_track(std::string obstacle) {
  obstruct(std::move(obstacle));
  incomplete_ = true;
}

/// From a child, or from the graph that this one is updated with.
void Graph::inherit(const Graph& other) {
  obstruct(other.obstacle_);
  hides_kernels_ |= other.hides_kernels_;
  records_events_ |= other.records_events_;
  incomplete_ |= other.incomplete_;
}

void Graph::read_nodes(CUgraph graph) {
  size_t count = 0;
  CU(cuGraphGetNodes, graph, nullptr, &count);
  std::vector<CUgraphNode> handles(count);
  if (count > 0) CU(cuGraphGetNodes, graph, handles.data(), &count);
  std::map<CUgraphNode, size_t> indexes;
  for (CUgraphNode handle : handles) indexes.emplace(handle, indexes.size());
  nodes_.resize(count);
  for (size_t i = 0; i < count; ++i) {
    nodes_[i].handle = handles[i];
    for (CUgraphNode each : dependencies_of(handles[i])) nodes_[i].dependencies.push_back(indexes.at(each));
    try {
      read_work(nodes_[i]);
    } catch (const Error& error) {
      lose_track(fmt::format("has a node that could not be read ({})", error.what()));
    }
  }
}

/// If only the function can be read, it is still known whether the kernel was wanted.
void Graph::read_kernel_node(Node& node) {
  CUDA_KERNEL_NODE_PARAMS parameters{};
  CU(cuGraphKernelNodeGetParams, node.handle, &parameters);
  node.step = Kernel{function_of_node(parameters)};
  try {
    node.step = kernel_step(parameters, shape_by_attributes(node.handle));
    if (is_device_updatable(node.handle)) obstruct("has a node that kernels can update");
  } catch (const Error& error) {
    obstruct(fmt::format("has a kernel node that could not be read ({})", error.what()));
  }
}

/// A free is made after its allocation, so it also comes later among the nodes.
void Graph::read_memory_node(CUgraphNode node, CUgraphNodeType type) {
  obstruct(obstacle_of(type));
  if (CUDA_MEM_ALLOC_NODE_PARAMS allocation{}; type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    CU(cuGraphMemAllocNodeGetParams, node, &allocation);
    memory_.allocated[allocation.dptr] = allocation.bytesize;
  } else {
    CUdeviceptr start = 0;
    CU(cuGraphMemFreeNodeGetParams, node, &start);
    if (memory_.allocated.erase(start) == 0) memory_.freed.push_back(start);
  }
}

void Graph::read_work(Node& node) {
  CUgraphNodeType type{};
  CU(cuGraphNodeGetType, node.handle, &type);
  if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
    read_kernel_node(node);
  } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    read_memory_node(node.handle, type);
  } else if (CUDA_MEMCPY3D copy{}; type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    CU(cuGraphMemcpyNodeGetParams, node.handle, &copy);
    node.step = copy_step(copy);
  } else if (CUDA_MEMSET_NODE_PARAMS fill{}; type == CU_GRAPH_NODE_TYPE_MEMSET) {
    CU(cuGraphMemsetNodeGetParams, node.handle, &fill);
    node.step = fill_step(fill);
  } else if (CUDA_HOST_NODE_PARAMS host{}; type == CU_GRAPH_NODE_TYPE_HOST) {
    CU(cuGraphHostNodeGetParams, node.handle, &host);
    node.step = host_step(host.fn, host.userData);
  } else if (CUevent event = nullptr; type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
    CU(cuGraphEventRecordNodeGetEvent, node.handle, &event);
    node.step = record_step(event);
    records_events_ = true;
  } else if (type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) {
    CU(cuGraphEventWaitNodeGetEvent, node.handle, &event);
    node.step = wait_step(event);
  } else if (CUgraph child = nullptr; type == CU_GRAPH_NODE_TYPE_GRAPH) {
    CU(cuGraphChildGraphNodeGetGraph, node.handle, &child);
    const Graph& inner = node.child.emplace_back(read(child));
    inherit(inner);
    memory_.allocated.insert(inner.memory_.allocated.begin(), inner.memory_.allocated.end());
    memory_.freed.insert(memory_.freed.end(), inner.memory_.freed.begin(), inner.memory_.freed.end());
  } else if (type != CU_GRAPH_NODE_TYPE_EMPTY) {
    obstruct(obstacle_of(type));
    hides_kernels_ |= type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
  }
}

std::vector<const Graph::Step*> Graph::steps() const {
  std::vector<const Step*> all;
  add_steps(all);
  return all;
}

/// Of the nodes that are ready, the oldest goes first: that is the order in which a captured program made its calls.
void Graph::add_steps(std::vector<const Step*>& steps) const {
  std::vector<size_t> missing(nodes_.size());
  std::multimap<size_t, size_t> dependents;
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    for (const size_t each : nodes_[i].dependencies) dependents.emplace(each, i);
    missing[i] = nodes_[i].dependencies.size();
    if (missing[i] == 0) ready.push(i);
  }
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    if (nodes_[index].enabled) steps.push_back(&nodes_[index].step);
    for (const Graph& child : nodes_[index].child) child.add_steps(steps);
    for (auto [each, end] = dependents.equal_range(index); each != end; ++each) {
      if (--missing[each->second] == 0) ready.push(each->second);
    }
  }
}

Graph::Node* Graph::find(CUgraphNode handle) {
  for (Node& node : nodes_) {
    if (node.handle == handle) return &node;
    if (Node* inner = node.child.empty() ? nullptr : node.child.front().find(handle)) return inner;
  }
  return nullptr;
}

Graph::Node& Graph::known(CUgraphNode handle) {
  Node* node = find(handle);
  if (node == nullptr) throw Error("it is not known which node changed");
  return *node;
}

/// The driver pairs nodes by the order of their edges. That is by index if both graphs were built in the same order.
bool Graph::adopt_identities(const Graph& older) {
  if (!std::ranges::equal(nodes_, older.nodes_, {}, &Node::dependencies, &Node::dependencies)) return false;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& old = older.nodes_[i];
    nodes_[i].handle = old.handle;
    nodes_[i].enabled = old.enabled;
    if (nodes_[i].child.size() != old.child.size()) return false;
    if (!old.child.empty() && !nodes_[i].child.front().adopt_identities(old.child.front())) return false;
  }
  return true;
}

/// False if that loses the knowledge that a node is disabled.
bool Graph::forget_identities() {
  bool all_enabled = true;
  for (Node& node : nodes_) {
    node.handle = nullptr;
    all_enabled &= node.enabled;
    for (Graph& child : node.child) all_enabled &= child.forget_identities();
  }
  return all_enabled;
}

void Graph::update(Graph newer) {
  if (!newer.adopt_identities(*this)) {
    newer.forget_identities();
    if (!forget_identities()) newer.obstruct("was updated in a way that hides which of its nodes are disabled");
  }
  nodes_ = std::move(newer.nodes_);
  memory_ = std::move(newer.memory_);
  inherit(newer);
}

void Graph::change(CUgraphNode handle, const CUgraphNodeParams& parameters) {
  Node& node = known(handle);
  switch (parameters.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      node.step = kernel_step(parameters.kernel, std::get<Kernel>(node.step).shape);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY: node.step = copy_step(parameters.memcpy.copyParams); break;
    case CU_GRAPH_NODE_TYPE_MEMSET: node.step = fill_step(parameters.memset); break;
    case CU_GRAPH_NODE_TYPE_HOST: node.step = host_step(parameters.host.fn, parameters.host.userData); break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: node.step = record_step(parameters.eventRecord.event); break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: node.step = wait_step(parameters.eventWait.event); break;
    case CU_GRAPH_NODE_TYPE_GRAPH:
      node.child.at(0).update(read(parameters.graph.graph));
      inherit(node.child.front());
      break;
    default: obstruct(obstacle_of(parameters.type));
  }
}

void Graph::enable(CUgraphNode handle, bool enabled) { known(handle).enabled = enabled; }

}  // namespace warpstop::intercept
