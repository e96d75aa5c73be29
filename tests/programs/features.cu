// Launches and kernels that are hard to preempt. Each mode ends with an ordinary kernel, which must still stop.
#include <cooperative_groups.h>

#include "words.cuh"

__global__ void ordinary(unsigned* data) { data[threadIdx.x] += 1; }

__global__ void cooperating(unsigned* data) {
  const unsigned i = blockIdx.x * 32 + threadIdx.x, theirs = data[63 - i];
  cooperative_groups::this_grid().sync();
  data[i] = data[i] * 3 + theirs;
}

__global__ void __cluster_dims__(2) clustered(unsigned* data) {
  __shared__ unsigned words[32];
  const auto cluster = cooperative_groups::this_cluster();
  words[threadIdx.x] = data[blockIdx.x * 32 + threadIdx.x];
  cluster.sync();
  data[blockIdx.x * 32 + threadIdx.x] += cluster.map_shared_rank(words, blockIdx.x ^ 1)[threadIdx.x] * 3;
  cluster.sync();
}

__global__ void captured(unsigned* data) { data[threadIdx.x] = data[threadIdx.x] * 3 + 1; }

__global__ void counted_barrier(unsigned* data) {
  __shared__ unsigned words[64];
  if (threadIdx.x >= 64) return;
  words[threadIdx.x] = data[threadIdx.x];
  asm volatile("bar.sync 1, 64;" ::: "memory");
  data[threadIdx.x] += words[63 - threadIdx.x] * 3;
}

__device__ __forceinline__ unsigned stack_pointer() {
  unsigned pointer;
  asm volatile("stacksave.u32 %0;" : "=r"(pointer));
  return pointer;
}

__device__ __noinline__ unsigned descend(unsigned levels, unsigned x, unsigned* lowest) {
  if (levels > 0) return descend(levels - 1, x * 3 + levels, lowest) * 5 ^ levels;
  *lowest = stack_pointer();
  return x;
}

// With 1,024 threads it leaves no registers to spare. `ends` gets its highest and its lowest stack pointer.
__global__ void __launch_bounds__(1024) recursing(volatile unsigned* data, unsigned* ends) {
  constexpr int kKept = 44;
  unsigned kept[kKept];
  ends[0] = stack_pointer();
#pragma unroll
  for (int i = 0; i < kKept; ++i) kept[i] = data[1024 + i];
  unsigned result = descend(80, threadIdx.x, ends + 1);
#pragma unroll
  for (int i = 0; i < kKept; ++i) result += kept[i] * data[1100 + i];
  data[threadIdx.x] = result;
}

namespace {

void finish(const Words& data) {
  CHECK(cudaGetLastError());
  ordinary<<<1, 32>>>(data.get());
  data.print("data");
}

void cooperative() {
  const Words data(64);
  unsigned* pointer = data.get();
  void* arguments[] = {&pointer};
  CHECK(cudaLaunchCooperativeKernel(cooperating, 2, 32, arguments));
  finish(data);
}

void cluster() {
  const Words data(64);
  clustered<<<2, 32>>>(data.get());
  finish(data);
}

void graph() {
  const Words data(64);
  cudaStream_t stream = nullptr;
  cudaGraph_t recorded = nullptr;
  cudaGraphExec_t runnable = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  captured<<<1, 32, 0, stream>>>(data.get());
  CHECK(cudaStreamEndCapture(stream, &recorded));
  CHECK(cudaGraphInstantiate(&runnable, recorded));
  for (int round = 0; round < 2; ++round) CHECK(cudaGraphLaunch(runnable, stream));
  finish(data);
}

void barrier() {
  const Words data(64);
  counted_barrier<<<1, 96>>>(data.get());
  finish(data);
}

// Sets the stack limit to just what the recursion needs, which must be enough and must stay as it is.
void stack() {
  const Words data(1200), ends(2);
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 8192));
  recursing<<<1, 32>>>(data.get(), ends.get());
  unsigned pointers[2];
  cudaFuncAttributes attributes;
  CHECK(cudaMemcpy(pointers, ends.get(), sizeof pointers, cudaMemcpyDeviceToHost));
  CHECK(cudaFuncGetAttributes(&attributes, recursing));
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, pointers[0] - pointers[1] + attributes.localSizeBytes));
  for (int round = 0; round < 2; ++round) {
    size_t limit = 0;
    recursing<<<1, 1024>>>(data.get(), ends.get());
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaDeviceGetLimit(&limit, cudaLimitStackSize));
    std::printf("stack limit: %zu\n", limit);
  }
  finish(data);
}

}  // namespace

int main(int argc, char** argv) {
  return run_mode(
      argc, argv,
      {{"cooperative", cooperative}, {"cluster", cluster}, {"graph", graph}, {"barrier", barrier}, {"stack", stack}});
}
