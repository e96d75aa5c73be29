// CUDA graphs. The kernels run as one warp, and no two steps commute, so a step out of order or run twice shows.
#include <thread>

#include "words.cuh"

__global__ void fold(unsigned* data, unsigned salt) {
  data[threadIdx.x] = data[threadIdx.x] * 3 + salt;  // @fold
}

__global__ void square(unsigned* data) { data[threadIdx.x] = data[threadIdx.x] * data[threadIdx.x] + 1; }

__global__ void merge(unsigned* data, const unsigned* other) {
  data[threadIdx.x] = data[threadIdx.x] * 5 + other[31 - threadIdx.x];  // @merge
}

__global__ void __cluster_dims__(2) tell_rank(unsigned* data) {
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  data[blockIdx.x] += rank;
}

namespace {

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  CHECK(cudaEventCreate(&event));
  return event;
}

template <typename Work>
cudaGraph_t capture(Work work, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  const cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, mode));
  work(stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph, flags));
  return executable;
}

/// The parameters of a node that runs `fold`.
struct Fold {
  unsigned* data;
  unsigned salt;
  void* values[2] = {&data, &salt};
  cudaKernelNodeParams node = {reinterpret_cast<void*>(fold), dim3(1), dim3(32), 0, values};

  const cudaKernelNodeParams& get() const { return node; }
};

// Two branches, with every kind of node that a capture commonly makes. The graph is destroyed before its launches.
void captured() {
  const Words data(32), other(32, 100);
  unsigned* pinned = nullptr;
  CHECK(cudaMallocHost(&pinned, data.bytes()));
  const cudaStream_t side = new_stream();
  const cudaEvent_t forked = new_event(), joined = new_event(), outside = new_event();
  const cudaGraph_t graph = capture([&](cudaStream_t stream) {
    square<<<1, 32, 0, stream>>>(data.get());
    CHECK(cudaEventRecord(forked, stream));
    CHECK(cudaStreamWaitEvent(side, forked));
    CHECK(cudaMemsetAsync(other.get(), 7, 13, side));
    tell_rank<<<4, 1, 0, side>>>(other.get());
    CHECK(cudaEventRecord(joined, side));
    fold<<<1, 32, 0, stream>>>(data.get(), 1);
    CHECK(cudaMemcpyAsync(pinned, data.get(), data.bytes(), cudaMemcpyDeviceToHost, stream));
    const cudaHostFn_t change = [](void* words) { static_cast<unsigned*>(words)[5] ^= 0x55; };
    CHECK(cudaLaunchHostFunc(stream, change, pinned));
    CHECK(cudaMemcpy2DAsync(data.get(), 32, pinned, 16, 16, 4, cudaMemcpyHostToDevice, stream));
    CHECK(cudaStreamWaitEvent(stream, joined));
    merge<<<1, 32, 0, stream>>>(data.get(), other.get());
    CHECK(cudaEventRecordWithFlags(outside, stream, cudaEventRecordExternal));
  });
  const cudaGraphExec_t executable = instantiate(graph);
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaGraphLaunch(executable, side));
  CHECK(cudaGraphLaunch(executable, nullptr));
  CHECK(cudaEventSynchronize(outside));
  data.print("captured");
}

// The nodes are added in another order than they run in. The graph changes after it is instantiated, to no effect.
void built() {
  const Words data(32);
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t first = nullptr, child = nullptr, last = nullptr;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddKernelNode(&last, graph, nullptr, 0, &Fold{data.get(), 1}.get()));
  const cudaGraph_t inner = capture([&](cudaStream_t stream) {
    square<<<1, 32, 0, stream>>>(data.get());
    fold<<<1, 32, 0, stream>>>(data.get(), 2);
  });
  Fold third{data.get(), 3};
  cudaGraphNodeParams general = {cudaGraphNodeTypeKernel};
  general.kernel.func = third.node.func;
  general.kernel.gridDim = dim3(1);
  general.kernel.blockDim = dim3(32);
  general.kernel.kernelParams = third.values;
  CHECK(cudaGraphAddNode(&first, graph, nullptr, nullptr, 0, &general));
  CHECK(cudaGraphAddChildGraphNode(&child, graph, &first, 1, inner));
  CHECK(cudaGraphAddDependencies(graph, &child, &last, nullptr, 1));
  const cudaGraphExec_t executable = instantiate(graph);
  CHECK(cudaGraphKernelNodeSetParams(last, &Fold{data.get(), 4}.get()));
  CHECK(cudaGraphLaunch(executable, new_stream()));
  data.print("built");
}

void updated() {
  const Words data(32);
  const auto steps = [&](unsigned salt) {
    return capture([&](cudaStream_t stream) {
      CHECK(cudaMemsetAsync(data.get(), salt, 4, stream));
      square<<<1, 32, 0, stream>>>(data.get());
      fold<<<1, 32, 0, stream>>>(data.get(), salt);
    });
  };
  const cudaGraph_t graph = steps(1);
  const cudaGraphExec_t executable = instantiate(graph);
  const auto launch = [&](const char* label) {
    CHECK(cudaGraphLaunch(executable, nullptr));
    data.print(label);
  };
  cudaGraphNode_t nodes[3];
  size_t count = 3;
  CHECK(cudaGraphGetNodes(graph, nodes, &count));
  CHECK(cudaGraphExecKernelNodeSetParams(executable, nodes[2], &Fold{data.get(), 2}.get()));
  launch("one node set");
  CHECK(cudaGraphNodeSetEnabled(executable, nodes[1], 0));
  launch("one node disabled");
  cudaGraphExecUpdateResultInfo result;
  CHECK(cudaGraphExecUpdate(executable, steps(3), &result));
  launch("all updated");
  const cudaMemsetParams fill = {data.get() + 1, 0, 9, 4, 2, 1};
  CHECK(cudaGraphExecMemsetNodeSetParams(executable, nodes[0], &fill));
  CHECK(cudaGraphNodeSetEnabled(executable, nodes[1], 1));
  launch("set after an update");
}

// In each mode, while a capture is open, its own thread and another each launch a kernel outside it.
void during_capture() {
  const Words data(32), inside(32);
  const cudaStream_t outside = new_stream();
  for (const auto mode :
       {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal, cudaStreamCaptureModeRelaxed}) {
    const auto work = [&](cudaStream_t stream) {
      square<<<1, 32, 0, stream>>>(inside.get());
      fold<<<1, 32, 0, outside>>>(data.get(), 1);
      std::thread([&] { fold<<<1, 32, 0, outside>>>(data.get(), 2); }).join();
      merge<<<1, 32, 0, stream>>>(inside.get(), data.get());
    };
    CHECK(cudaGraphLaunch(instantiate(capture(work, mode)), outside));
    inside.print("during a capture");
  }
}

void conditional() {
  const Words data(32);
  const cudaGraph_t graph = capture([&](cudaStream_t stream) { fold<<<1, 32, 0, stream>>>(data.get(), 1); });
  cudaGraphNode_t first = nullptr, node = nullptr;
  size_t count = 1;
  CHECK(cudaGraphGetNodes(graph, &first, &count));
  cudaGraphNodeParams choice = {cudaGraphNodeTypeConditional};
  CHECK(cudaGraphConditionalHandleCreate(&choice.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  choice.conditional.type = cudaGraphCondTypeIf;
  choice.conditional.size = 1;
  CHECK(cudaGraphAddNode(&node, graph, &first, nullptr, 1, &choice));
  CHECK(cudaGraphAddKernelNode(&node, choice.conditional.phGraph_out[0], nullptr, 0, &Fold{data.get(), 2}.get()));
  CHECK(cudaGraphLaunch(instantiate(graph), nullptr));
  data.print("conditional");
}

void device_launch() {
  const Words data(32);
  const cudaGraph_t graph = capture([&](cudaStream_t stream) { fold<<<1, 32, 0, stream>>>(data.get(), 1); });
  CHECK(cudaGraphLaunch(instantiate(graph, cudaGraphInstantiateFlagDeviceLaunch), nullptr));
  data.print("device launch");
}

void allocating() {
  const Words data(32);
  const cudaGraph_t graph = capture([&](cudaStream_t stream) {
    void* scratch = nullptr;
    CHECK(cudaMallocAsync(&scratch, 128, stream));
    fold<<<1, 32, 0, stream>>>(data.get(), 1);
    CHECK(cudaFreeAsync(scratch, stream));
  });
  CHECK(cudaGraphLaunch(instantiate(graph), nullptr));
  data.print("allocating");
}

}  // namespace

int main(int argc, char** argv) {
  return run_mode(argc, argv,
                  {{"captured", captured},
                   {"built", built},
                   {"updated", updated},
                   {"during_capture", during_capture},
                   {"conditional", conditional},
                   {"device_launch", device_launch},
                   {"allocating", allocating}});
}
