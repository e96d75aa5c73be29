// Block barriers, shared memory and atomics.
#include "corpus.cuh"

KERNEL(tree_reduction) {
  __shared__ unsigned partial[128];
  const unsigned t = threadIdx.x;
  partial[t] = in[THREAD];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (t < half) partial[t] += partial[t + half] * 7;
    __syncthreads();
  }
  out[THREAD] += partial[0] ^ partial[t];
}

KERNEL(counting_barriers) {
  unsigned v = in[THREAD];
  const unsigned odd = __syncthreads_count(v & 1);
  if (v & 2) v += INPUT(v + odd);
  const unsigned all = __syncthreads_and(threadIdx.x + blockIdx.x != 0);
  const unsigned any = __syncthreads_or(THREAD == 70);
  out[THREAD] += v + odd * 4 + all * 2 + any;
}

// Whole warps end, and the others go on meeting at barriers.
KERNEL(barrier_after_exits) {
  __shared__ unsigned words[64];
  if (threadIdx.x >= 64) return;
  words[threadIdx.x] = in[THREAD];
  __syncthreads();
  const unsigned v = words[threadIdx.x ^ 32];
  __syncthreads();
  words[threadIdx.x] = v * 3;
  __syncthreads();
  out[THREAD] += words[63 - threadIdx.x];
}

KERNEL(dynamic_shared) {
  extern __shared__ unsigned sized_at_launch[];
  __shared__ unsigned char fixed[67];
  fixed[threadIdx.x] = in[THREAD] >> 8;
  for (int k = threadIdx.x; k < n; k += blockDim.x) sized_at_launch[k] = in[k] + blockIdx.x;
  __syncthreads();
  out[THREAD] += sized_at_launch[n - 1 - threadIdx.x] + fixed[63 - threadIdx.x];
}

KERNEL(all_static_shared) {
  constexpr unsigned kWords = 48 * 1024 / 4;
  __shared__ unsigned words[kWords];
  words[threadIdx.x] = in[THREAD];
  words[kWords - 1 - threadIdx.x] = in[THREAD + 512];
  __syncthreads();
  out[THREAD] += words[63 - threadIdx.x] * 3 + words[kWords - 64 + threadIdx.x];
}

// The launch asks for the most that a block can have, n words. Both ends and the middle are used.
KERNEL(all_dynamic_shared) {
  extern __shared__ unsigned everything[];
  const unsigned stride = (n - 1) / 63, mirror = 63 - threadIdx.x;
  everything[threadIdx.x == 63 ? n - 1 : threadIdx.x * stride] = in[THREAD];
  __syncthreads();
  out[THREAD] += everything[mirror == 63 ? n - 1 : mirror * stride];
}

KERNEL(histogram) {
  __shared__ unsigned bins[16];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[in[THREAD] & 15], 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

KERNEL(global_atomics) {
  const unsigned v = in[THREAD];
  atomicMax(&out[0], v);
  atomicXor(&out[1], v);
  atomicAdd(reinterpret_cast<unsigned long long*>(out + 2), v);
  out[THREAD + 256] += atomicAdd(&out[THREAD + 8], v) + 1;
}
