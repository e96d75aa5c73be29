// Waiting that every architecture has.
#include <cooperative_groups.h>

#include "ptx.cuh"

// Warps 0 and 1 hand values to warps 2 and 3 through two buffers. Warp 4 is partial, and leaves early.
KERNEL(named_barriers) {
  __shared__ unsigned cells[2][64];
  if (WARP == 4) return;
  const unsigned place = threadIdx.x % 64;
  unsigned total = 0;
  for (int round = 0; round < n + 3; ++round) {
    const int buffer = round % 2;
    if (WARP < 2) {
      if (round >= 2) BAR_SYNC(3 + buffer, 128);
      cells[buffer][place] = INPUT(THREAD + 77 * round);
      BAR_ARRIVE(1 + buffer, 128);
    } else {
      BAR_SYNC(1 + buffer, 128);
      total = total * 3 + cells[buffer][63 - place];
      if (round < n + 1) BAR_ARRIVE(3 + buffer, 128);
    }
  }
  __syncthreads();
  out[THREAD] += total + cells[0][place];
}

// Each pair of warps counts by itself, and then the block does.
KERNEL(counted_reductions) {
  unsigned total = 0;
  for (int round = 0; round < n; ++round) {
    unsigned odd;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.popc.u32 %0, %2, 64, p; }"
                 : "=r"(odd)
                 : "r"(INPUT(THREAD + round) & 1), "r"(1 + WARP / 2));
    total = total * 65 + odd + __syncthreads_count(odd > 32);
  }
  out[THREAD] += total;
}

// The lanes of a warp come to one barrier by different ways.
KERNEL(divergent_barriers) {
  __shared__ unsigned cells[128];
  unsigned value = INPUT(THREAD);
  for (int round = 0; round < n; ++round) {
    if (value & 1) {
      cells[threadIdx.x] = value * 5;
      asm volatile("barrier.sync %0, 64;" ::"r"(1 + WARP / 2) : "memory");
      value += cells[threadIdx.x ^ 63];
    } else {
      cells[threadIdx.x] = value >> 3;
      asm volatile("barrier.sync %0, 64;" ::"r"(1 + WARP / 2) : "memory");
      value ^= cells[threadIdx.x ^ 33];
    }
    asm volatile("barrier.sync 0;" ::: "memory");
  }
  out[THREAD] += value;
}

KERNEL(grid_sync) {
  const unsigned threads = gridDim.x * blockDim.x;
  out[THREAD] += INPUT(THREAD);
  for (int round = 0; round < n + 1; ++round) {
    cooperative_groups::this_grid().sync();
    const unsigned theirs = out[threads - 1 - THREAD];
    cooperative_groups::this_grid().sync();
    out[THREAD] = out[THREAD] * 3 + theirs;
  }
}

// A scan in which each block takes a ticket, and spins until the one before it has published its sum.
KERNEL(look_back) {
  __shared__ unsigned ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(&out[0], 1);
  __syncthreads();
  if (threadIdx.x != 0) return;
  volatile unsigned* sums = out + 1;
  unsigned before = 0;
  while (ticket > 0 && (before = sums[ticket - 1]) == 0) {
  }
  sums[ticket] = (before * 3 + INPUT(ticket)) | 1;
}
