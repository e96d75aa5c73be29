// An ordinary CUDA program to try the debugger on:
//   warpstop -ex 'break reduce.cu:14' -ex run --args build/examples/reduce

#include <cstdio>

constexpr int kThreads = 256;

__global__ void reduce(const int* values, int count, int* total) {
  __shared__ int partial[kThreads];
  const int t = threadIdx.x, i = blockIdx.x * kThreads + t;
  partial[t] = i < count ? values[i] : 0;
  for (int stride = kThreads / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (t < stride) partial[t] += partial[t + stride];
  }
  if (t == 0) atomicAdd(total, partial[0]);
}

static bool failed(cudaError_t error) {
  if (error != cudaSuccess) std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(error));
  return error != cudaSuccess;
}

int main() {
  constexpr int kCount = 1000;
  int* memory = nullptr;  // the values, and then their total
  if (failed(cudaMallocManaged(&memory, (kCount + 1) * sizeof(int)))) return 1;
  for (int i = 0; i < kCount; ++i) memory[i] = i + 1;
  memory[kCount] = 0;

  reduce<<<(kCount + kThreads - 1) / kThreads, kThreads>>>(memory, kCount, &memory[kCount]);
  if (failed(cudaGetLastError()) || failed(cudaDeviceSynchronize())) return 1;

  std::printf("1 + 2 + ... + %d = %d\n", kCount, memory[kCount]);
  return memory[kCount] == kCount * (kCount + 1) / 2 ? 0 : 1;
}
