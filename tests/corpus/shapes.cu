// Plain kernels, and the shapes that a launch can have.
#include "corpus.cuh"

KERNEL(stream) {
  const int i = THREAD;
  if (i < n) out[i] += in[i] * 5 + 3;
}

KERNEL(grid_stride) {
  for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) out[i] += in[i] ^ i;
}

KERNEL(hot_loop) {
  unsigned a = in[THREAD];
#pragma unroll 4
  for (int k = 0; k < n; ++k) a = a * 22695477 + (a >> 9) + k;
  out[THREAD] += a;
}

KERNEL(three_dimensions) {
  __shared__ unsigned tile[3][3][5];
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned i = block * 45 + (threadIdx.z * 3 + threadIdx.y) * 5 + threadIdx.x;
  tile[threadIdx.z][threadIdx.y][threadIdx.x] = in[i];
  __syncthreads();
  out[i] += tile[threadIdx.y][threadIdx.z][4 - threadIdx.x] + blockIdx.y * 100 + blockIdx.z;
}

KERNEL(partial_warp) {
  const unsigned lanes = threadIdx.x < 32 ? kFullWarp : (1U << (blockDim.x - 32)) - 1;
  unsigned v = in[THREAD];
  if (v & 1) v += INPUT(v >> 4);
  v += __ballot_sync(lanes, v & 2);
  __syncthreads();
  out[THREAD] += v + __shfl_sync(lanes, v, 2);
}

KERNEL(one_thread) { out[0] += INPUT(in[0]) + n; }

// Far more blocks than the device holds: some have finished, some are saved and some have not started.
KERNEL(many_blocks) {
  __shared__ unsigned words[32];
  words[threadIdx.x] = INPUT(THREAD) + blockIdx.x;
  __syncthreads();
  atomicAdd(&out[THREAD & 4095], words[31 - threadIdx.x] * (blockIdx.x | 1));
}
