// What the programs of this suite share: a kernel that counts its runs, so that a launch which is lost or repeated
// shows.
#pragma once

#include <cuda.h>

#include "../programs/modes.h"

extern "C" __global__ void bump(int* counter, int step) {
  if (blockIdx.x + blockIdx.y + threadIdx.x + threadIdx.z == 0) *counter += step;
}

constexpr size_t kCounterBytes = 4096;

inline int* cleared(void* memory) {
  CHECK(cudaMemset(memory, 0, kCounterBytes));
  CHECK(cudaDeviceSynchronize());
  return static_cast<int*>(memory);
}

inline int* new_counter() {
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, kCounterBytes));
  return cleared(memory);
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

/// Waits for all work first.
inline void print_count(const int* counter) {
  int count = -1;
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&count, counter, sizeof count, cudaMemcpyDefault));
  std::printf("count %d\n", count);
}

inline void bump_once(int* counter) {
  bump<<<1, 32>>>(counter, 1);
  print_count(counter);
}

inline cudaGraphExec_t instantiated(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  return executable;
}

/// The graph of what `work` puts in a stream.
template <typename Work>
cudaGraph_t captured(cudaStream_t stream, Work work) {
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}
