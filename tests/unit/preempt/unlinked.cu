#include "../../corpus/corpus.cuh"

KERNEL(self_contained) {
  unsigned v = in[THREAD];
#pragma unroll 1
  for (unsigned hops = v & 3; hops > 0; --hops) v += INPUT(v);
  out[THREAD] += v + __syncthreads_count(v & 1);
}

__device__ unsigned addend;

KERNEL(with_variable) { out[THREAD] += addend; }
