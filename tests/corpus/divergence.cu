// Lanes of one warp that part and meet again.
#include "corpus.cuh"

KERNEL(nested_branches) {
  __shared__ unsigned passed[64];
  unsigned v = in[THREAD], a = 1;
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    if (v & 4) {
#pragma unroll 1
      for (unsigned k = v & 3; k > 0; --k) a = INPUT(v + k) & 8 ? a + INPUT(a) : a * 9 ^ INPUT(v * k);
    } else if (v & 8) {
#pragma unroll 1
      do a = a * 3 + INPUT(a + v);
      while (++v & 3);
    } else {
      a += 17;
    }
    a += __shfl_xor_sync(kFullWarp, a, 3 + round);
    passed[threadIdx.x] = a;
    __syncthreads();
    v = passed[(threadIdx.x * 5 + 33) & 63];
    __syncthreads();
  }
  out[THREAD] += a ^ v;
}

KERNEL(break_and_continue) {
  unsigned v = in[THREAD], a = 0;
#pragma unroll 1
  for (unsigned k = 0; k < 4; ++k) {
    const unsigned w = INPUT(v + k);
    if (w & 1) continue;
    a += INPUT(w >> 3);
    if ((a & 3) == 0) break;
    a ^= INPUT(a);
  }
  out[THREAD] += a + __shfl_up_sync(kFullWarp, a, 1);
}

KERNEL(goto_out_of_loops) {
  unsigned v = in[THREAD], a = 5;
#pragma unroll 1
  for (int outer = 0; outer < 3; ++outer) {
#pragma unroll 1
    for (unsigned inner = 0; inner <= (v & 1); ++inner) {
      const unsigned w = INPUT(v + inner);
      if (w & 2) {
        a ^= INPUT(w >> 2);
        if ((a & 3) == 1) goto found;
        a += INPUT(a);
      }
      a = a * 7 + INPUT(w + a);
    }
    v += INPUT(a >> 1);
  }
  a -= INPUT(v);
found:
  out[THREAD] += a + __shfl_xor_sync(kFullWarp, a, 9);
}

// The second warp loses some of its lanes and the third loses all, while the others still need shared memory.
KERNEL(early_return) {
  __shared__ unsigned words[96];
  unsigned v = in[THREAD];
  words[threadIdx.x] = v;
  __syncthreads();
  if (threadIdx.x >= 44) return;
  if (v & 1) v += INPUT(v >> 1);
  if ((v & 6) == 0) return;
  out[THREAD] += v + words[95 - threadIdx.x];
}

KERNEL(return_from_loop) {
  unsigned a = in[THREAD];
#pragma unroll 1
  for (int k = 0; k < 4; ++k) {
    if (a & 16) {
      out[THREAD] += a;
      if (a & 32) return;
    }
    a = a * 3 + INPUT(a);
  }
  out[THREAD] += 1;
}

// Lanes of one warp wait for each other, so the compiler adds YIELD.
KERNEL(lock_within_warp) {
  __shared__ unsigned taken;
  __shared__ volatile unsigned total;
  if (threadIdx.x == 0) taken = 0, total = 0;
  __syncthreads();
  if (threadIdx.x % 11 == 3) {
    while (atomicExch(&taken, 1) != 0) continue;
    __threadfence_block();
    total = total + in[THREAD];
    __threadfence_block();
    atomicExch(&taken, 0);
  }
  __syncthreads();
  out[THREAD] += total;
}

KERNEL(jump_table) {
  unsigned v = in[THREAD];
  switch (v >> 8 & 15) {
    case 0: v += INPUT(v); break;
    case 1: v *= in[7]; break;
    case 2: v ^= in[9];  // falls through
    case 3: v -= in[1]; break;
    case 4: out[THREAD] += 4; return;
    case 5: v = __brev(v); break;
    case 6: v |= in[2]; break;
    case 7: v &= in[3]; break;
    case 8: v = v << 3 ^ in[4]; break;
    case 9: v = v >> 5 ^ in[5]; break;
    case 10: v = ~v + in[6]; break;
    case 11: v = v * v + in[8]; break;
    default: v += 99;
  }
  out[THREAD] += v;
}

// A jump table whose lanes all go one way, inside a loop.
KERNEL(interpreter) {
  unsigned a = in[THREAD], b = 1;
#pragma unroll 1
  for (int step = 0; step < 6; ++step) {
    switch (in[step + 6 * blockIdx.x] & 7) {
      case 0: a += b; break;
      case 1: b = INPUT(a); break;
      case 2: a *= b | 1; break;
      case 3: b += __shfl_xor_sync(kFullWarp, a, 1); break;
      case 4: __syncthreads(); break;
      case 5: a ^= a >> 7; break;
      case 6: out[THREAD] += b; break;
      case 7: b -= in[11]; break;
    }
  }
  out[THREAD] += a + b;
}
