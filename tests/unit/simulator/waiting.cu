#include <cooperative_groups.h>

#define KERNEL extern "C" __global__ void

// Warp 0 hands four values to warp 1, through barriers `first` and `first + 1`. Warp 2 takes no part.
KERNEL hand_over(int* out, int first, int threads) {
  __shared__ int cells[32];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int total = 0;
  for (int round = 1; round <= 4 && warp < 2; ++round) {
    if (warp == 0) {
      cells[lane] = round * lane;
      asm volatile("bar.arrive %0, 64;" ::"r"(first) : "memory");
      asm volatile("bar.sync %0, %1;" ::"r"(first + 1), "r"(threads) : "memory");
    } else {
      asm volatile("bar.sync %0, %1;" ::"r"(first), "r"(threads) : "memory");
      total += cells[31 - lane];
      asm volatile("bar.arrive %0, %1;" ::"r"(first + 1), "r"(threads) : "memory");
    }
  }
  if (warp == 1) out[lane] = total;
}

// Each pair of warps counts its threads whose index is below `limit`.
KERNEL count_in_pairs(int* out, int limit) {
  asm volatile("{.reg .pred p; setp.lt.s32 p, %1, %2; bar.red.popc.u32 %0, %3, 64, p;}"
               : "=r"(out[threadIdx.x])
               : "r"(threadIdx.x), "r"(limit), "r"(1 + threadIdx.x / 64));
}

KERNEL rotate_across_grid(int* cells, int rounds) {
  const auto grid = cooperative_groups::this_grid();
  for (int round = 0; round < rounds; ++round) {
    const int next = cells[(grid.thread_rank() + blockDim.x) % grid.size()];
    grid.sync();
    cells[grid.thread_rank()] = next;
    grid.sync();
  }
}
