// Kernels for conditions and for `across`.

extern "C" __global__ void sum(const int* in, int* out, int trips) {
  const int t = blockIdx.x * blockDim.x + threadIdx.x;
  int total = 0;
#pragma unroll 1
  for (int k = 0; k < trips; ++k) {
    total += in[(t + k) % 64];  // @add
  }
  out[t] = total;
}

// One thread makes a NaN, and one an infinity.
extern "C" __global__ void ratios(const float* in, float* out) {
  const int t = blockIdx.x * blockDim.x + threadIdx.x;
  const float top = t == 70 ? 0 : in[t];
  const float ratio = top / (t == 70 || t == 3 ? 0 : 2);
  out[t] = ratio;  // @store
  __syncthreads();
}

__device__ __noinline__ int twice(int x) {
  return 2 * x;  // @twice
}

// The second warp stops in a call, and the first waits for it further on.
extern "C" __global__ void apart(int* out) {
  int mine = 100 + threadIdx.x;
  if (threadIdx.x >= 32) {
    int inner = mine + 1;
    mine = twice(inner) + inner;
  }
  __syncthreads();
  out[threadIdx.x] = mine;
}

extern "C" __global__ void many(unsigned char* out) {
  const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  out[t] = t % 251;  // @many
}
