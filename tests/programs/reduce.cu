// An ordinary program with one kernel.
#include "words.cuh"

constexpr unsigned kBlocks = 4, kThreads = 256;

__global__ void reduce(const unsigned* in, unsigned* sums) {
  __shared__ unsigned partial[kThreads];
  const unsigned t = threadIdx.x;
  partial[t] = in[blockIdx.x * kThreads + t];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (t < half) {
      partial[t] += partial[t + half];  // @add
    }
    __syncthreads();
  }
  if (t == 0) {
    sums[blockIdx.x] += partial[0];  // @store
  }
}

int main() {
  const Words in(kBlocks * kThreads), sums(kBlocks);
  reduce<<<kBlocks, kThreads>>>(in.get(), sums.get());
  for (const unsigned sum : sums.read()) std::printf("%u\n", sum);
}
