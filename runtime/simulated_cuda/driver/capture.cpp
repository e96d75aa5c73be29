// Stream capture: work becomes the nodes of a graph, and events its edges.

#include "runtime/simulated_cuda/driver/entry.h"
#include "runtime/simulated_cuda/driver/graph.h"
#include "runtime/simulated_cuda/driver/stream.h"

namespace warpstop::simulated_cuda {
namespace {

thread_local CUstreamCaptureMode thread_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void add_last_nodes(Stream& stream, std::span<const CUgraphNode> nodes) {
  for (CUgraphNode node : nodes) {
    if (std::ranges::count(stream.captured_last, node) == 0) stream.captured_last.push_back(node);
  }
}

void enter_capture(Stream& stream, std::shared_ptr<Capture> capture) {
  stream.capture = std::move(capture);
  captured_streams().insert(stream.shared_from_this());
}

void begin_capture(Stream& stream, std::shared_ptr<Graph> graph, CUstreamCaptureMode mode) {
  static uint64_t captures = 0;
  require(!stream.is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  enter_capture(stream, std::make_shared<Capture>(Capture{std::move(graph), mode, stream.handle(), ++captures}));
}

/// Whether the origin has waited for the last nodes of another stream of its capture.
bool has_joined(const Stream& other, const Stream& origin) {
  std::set<const Node*> reached;
  std::vector<const Node*> pending;
  for (CUgraphNode handle : origin.captured_last) pending.push_back(Node::of(handle).get());
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (reached.insert(node).second)
      pending.insert(pending.end(), node->dependencies.begin(), node->dependencies.end());
  }
  return std::ranges::all_of(other.captured_last,
                             [&](CUgraphNode each) { return reached.contains(Node::of(each).get()); });
}

}  // namespace

std::set<std::shared_ptr<Stream>>& captured_streams() {
  static auto& streams = *new std::set<std::shared_ptr<Stream>>;
  return streams;
}

void capture_work(Stream& stream, const Work& work) {
  require(!stream.capture->spoiled, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  stream.captured_last = {stream.capture->graph->add(work, stream.context, stream.captured_last).handle()};
}

void join_capture(Stream& stream, const Event& event) {
  require(!event.capture->ended);
  if (stream.is_legacy()) event.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (stream.capture && stream.capture != event.capture) stream.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_MERGE);
  enter_capture(stream, event.capture);
  add_last_nodes(stream, event.nodes);
}

void refuse_during_capture() {
  if (thread_capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const std::shared_ptr<Stream>& stream : captured_streams()) {
    Capture& capture = *stream->capture;
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_capture_mode == capture.mode;
    if (forbids) capture.spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

void refuse_while_captured(const Context& context, bool only_blocking) {
  for (const std::shared_ptr<Stream>& stream : captured_streams()) {
    if (stream->context.get() != &context || (only_blocking && !stream->is_blocking())) continue;
    stream->capture->spoil(only_blocking ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

DRIVER_CALL(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode* mode) {
  require(at(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, thread_capture_mode);
}

STREAM_CALL(cuStreamBeginCapture, CUstream stream, CUstreamCaptureMode mode) {
  begin_capture(*Stream::named(stream), std::make_shared<Graph>(), mode);
}

STREAM_CALL(cuStreamBeginCaptureToGraph, CUstream handle, CUgraph graph, const CUgraphNode* nodes,
            const CUgraphEdgeData* /*edges*/, size_t count, CUstreamCaptureMode mode) {
  const std::shared_ptr<Stream> stream = Stream::named(handle);
  begin_capture(*stream, Graph::of(graph), mode);
  add_last_nodes(*stream, array_at(nodes, count));
}

STREAM_CALL(cuStreamEndCapture, CUstream handle, CUgraph* graph) {
  const std::shared_ptr<Stream> origin = Stream::named(handle);
  const std::shared_ptr<Capture> capture = origin->capture;
  give(graph, nullptr);
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  require(capture->origin == origin->handle(), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == std::this_thread::get_id(),
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  std::vector<std::shared_ptr<Stream>> members;
  std::ranges::copy_if(captured_streams(), std::back_inserter(members),
                       [&](const auto& stream) { return stream->capture == capture; });
  const bool joined = std::ranges::all_of(members, [&](const auto& stream) { return has_joined(*stream, *origin); });
  for (const std::shared_ptr<Stream>& stream : members) {
    stream->capture = nullptr;
    stream->captured_last.clear();
    captured_streams().erase(stream);
  }
  capture->ended = true;
  const std::shared_ptr<Graph> made = std::exchange(capture->graph, nullptr);
  require(!capture->spoiled, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  give(graph, made->hand_over());
}

STREAM_CALL(cuStreamGetCaptureInfo, CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
            const CUgraphNode** nodes, const CUgraphEdgeData** edges, size_t* count) {
  const std::shared_ptr<Stream> stream = Stream::named(handle);
  const auto is_ordered_with_legacy = [&](const auto& each) {
    return each->context == stream->context && each->is_blocking();
  };
  require(!stream->is_legacy() || std::ranges::none_of(captured_streams(), is_ordered_with_legacy),
          CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  at(status) = !stream->capture           ? CU_STREAM_CAPTURE_STATUS_NONE
               : stream->capture->spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                          : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  static auto& plain_edges = *new std::vector<CUgraphEdgeData>;
  plain_edges.resize(std::max(plain_edges.size(), stream->captured_last.size()));
  give(id, stream->capture->id);
  give(graph, stream->capture->graph->handle());
  give(nodes, stream->captured_last.data());
  give(edges, plain_edges.data());
  give(count, stream->captured_last.size());
}

STREAM_CALL(cuStreamIsCapturing, CUstream stream, CUstreamCaptureStatus* status) {
  do_cuStreamGetCaptureInfo_v3(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

STREAM_CALL(cuStreamUpdateCaptureDependencies, CUstream handle, CUgraphNode* nodes, const CUgraphEdgeData* /*edges*/,
            size_t count, unsigned flags) {
  const std::shared_ptr<Stream> stream = Stream::named(handle);
  require(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  // They may be the stream's own list, as cuStreamGetCaptureInfo gave it.
  const std::vector<CUgraphNode> given(nodes, nodes + array_at(nodes, count).size());
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream->captured_last.clear();
  add_last_nodes(*stream, given);
}

}  // namespace warpstop::simulated_cuda
