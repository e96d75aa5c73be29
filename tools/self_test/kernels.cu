// Kernels with what every card has.
#include "job.cuh"

constexpr unsigned kFullWarp = 0xffffffff;

KERNEL(divergence) {
  unsigned v = INPUT(THREAD), a = 1;
#pragma unroll 1
  for (unsigned k = 0; k < 3; ++k) {
    if (v & 4) {
#pragma unroll 1
      for (unsigned hops = v & 3; hops > 0; --hops) a += INPUT(a + hops);
      if ((a & 3) == 0) break;
    } else if (v & 8) {
      a = a * 3 + INPUT(a + v);
    }
    v = INPUT(v + a);
  }
  // The two sides meet at different instructions.
  if (v & 1) {
    a += __shfl_xor_sync(kFullWarp, a + INPUT(a), 1);
  } else {
    a ^= __shfl_xor_sync(kFullWarp, a * 5, 1);
  }
  job.out[THREAD] += a + __ballot_sync(kFullWarp, v & 2);
}

KERNEL(barriers) {
  __shared__ unsigned passed[64];
  unsigned v = INPUT(THREAD);
#pragma unroll 1
  for (unsigned round = 0; round < 2; ++round) {
    passed[threadIdx.x] = v & 1 ? INPUT(v) : v;
    __syncthreads();
    v += passed[(threadIdx.x * 5 + 33) & 63];
    v += __syncthreads_count(v & 2);
  }
  if (v & 4) return;
  job.out[THREAD] += v + passed[v >> 26];
}

__constant__ unsigned weights[4] = {3, 5, 7, 11};

__device__ __noinline__ unsigned tree(unsigned depth, const unsigned* word) {
  const unsigned mine = *word + depth;
  return depth == 0 ? mine : tree(depth - 1, &mine) * 3 + *word;
}

__device__ __noinline__ unsigned look_up(const Job& job, unsigned index) { return INPUT(index); }

// Pointers into every space are held across the stops. The driver's own code is called too.
KERNEL(calls) {
  const unsigned v = look_up(job, THREAD);
  unsigned a = tree(v & 1, &weights[v >> 30]);
  if (THREAD == 1) {
    auto* volatile held = static_cast<unsigned*>(malloc(sizeof(unsigned)));
    if (held != nullptr) a += tree(0, &(*held = v));
    free(held);
  }
  __syncwarp();
  job.out[THREAD] += a + look_up(job, __shfl_down_sync(kFullWarp, a, 5));
}
