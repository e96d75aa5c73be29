#include "runtime/cuda/intercept/origins.h"

#include <map>
#include <mutex>

#include "support/error.h"

namespace warpstop::intercept {
namespace {

thread_local host::OriginRef call_origin;

struct CapturedLaunch {
  CUgraph graph = nullptr;
  Graph::Kernel kernel;
};

struct CapturedLaunches {
  std::mutex mutex;
  std::map<CUgraphNode, CapturedLaunch> by_node;
};

CapturedLaunches& captured_launches() {
  static auto& all = *new CapturedLaunches;  // the driver calls back until the process is gone
  return all;
}

}  // namespace

void begin_launch_call(const host::TensorTable& tensors) {
  call_origin = std::make_shared<host::LaunchOrigin>(host::LaunchOrigin{host::this_threads_stack(), tensors.version()});
}

void end_launch_call() { call_origin.reset(); }

const host::OriginRef& origin_of_call() { return call_origin; }

void note_captured_launch(CUstream stream, const host::TensorTable& tensors) try {
  CapturedLaunch launch;
  CUstreamCaptureStatus status{};
  const CUgraphNode* newest = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  CU(cuStreamGetCaptureInfo_v3, stream, &status, nullptr, &launch.graph, &newest, &edges, &count);
  if (count != 1) return;
  CUgraphNode node = *newest;
  launch.kernel = Graph::kernel_of_node(node);
  launch.kernel.origin = std::make_shared<host::LaunchOrigin>(
      host::LaunchOrigin{call_origin->stack, std::nullopt, tensors.named_in(launch.kernel.parameters)});
  const std::lock_guard lock(captured_launches().mutex);
  captured_launches().by_node[node] = std::move(launch);
} catch (const Error&) {
  // Drivers before CUDA 12.3 cannot name the node. Its runs then have the stack of their graph's launch.
}

host::OriginRef captured_origin(CUgraphNode node, const Graph::Kernel& kernel) {
  const std::lock_guard lock(captured_launches().mutex);
  const auto found = captured_launches().by_node.find(node);
  if (found == captured_launches().by_node.end()) return nullptr;
  const Graph::Kernel& captured = found->second.kernel;
  return captured.function == kernel.function && captured.parameters == kernel.parameters ? captured.origin : nullptr;
}

void forget_captured_launches(CUgraph graph) {
  const std::lock_guard lock(captured_launches().mutex);
  std::erase_if(captured_launches().by_node, [&](const auto& entry) { return entry.second.graph == graph; });
}

host::OriginRef origin_of_run(const host::OriginRef& captured) {
  if (captured || !call_origin) return captured;
  return std::make_shared<host::LaunchOrigin>(host::LaunchOrigin{call_origin->stack});
}

}  // namespace warpstop::intercept
