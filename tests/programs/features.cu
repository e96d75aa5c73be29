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

}  // namespace

int main(int argc, char** argv) {
  return run_mode(argc, argv,
                  {{"cooperative", cooperative}, {"cluster", cluster}, {"graph", graph}, {"barrier", barrier}});
}
