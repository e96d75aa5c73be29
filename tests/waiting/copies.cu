// Asynchronous copies, and the mbarriers that tell of their end.
#include "ptx.cuh"

// Warp 0 fills a ring of two buffers for the others.
KERNEL(mbarrier_ring) {
  __shared__ unsigned cells[2][32];
  __shared__ unsigned long long full[2], empty[2];
  if (threadIdx.x < 2) {
    MBARRIER_INIT(SHARED(&full[threadIdx.x]), 32);
    MBARRIER_INIT(SHARED(&empty[threadIdx.x]), blockDim.x - 32);
  }
  __syncthreads();
  unsigned total = 0;
  for (int round = 0; round < n + 3; ++round) {
    const int buffer = round % 2, lap = round / 2;
    if (WARP == 0) {
      if (lap > 0) MBARRIER_WAIT(SHARED(&empty[buffer]), (lap - 1) % 2);
      cells[buffer][LANE] = INPUT(THREAD + 91 * round);
      MBARRIER_ARRIVE(SHARED(&full[buffer]));
    } else {
      MBARRIER_WAIT(SHARED(&full[buffer]), lap % 2);
      total = total * 3 + cells[buffer][LANE ^ WARP];
      MBARRIER_ARRIVE(SHARED(&empty[buffer]));
    }
  }
  out[THREAD] += total;
}

KERNEL(copies_that_arrive) {
  __shared__ unsigned cells[128];
  __shared__ unsigned long long landed;
  if (threadIdx.x == 0) MBARRIER_INIT(SHARED(&landed), blockDim.x);
  unsigned total = 0;
  for (int round = 0; round < n; ++round) {
    __syncthreads();
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(SHARED(&cells[threadIdx.x])),
                 "l"(&INPUT(THREAD * 7 + round))
                 : "memory");
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(SHARED(&landed)) : "memory");
    MBARRIER_WAIT(SHARED(&landed), round % 2);
    total = total * 3 + cells[blockDim.x - 1 - threadIdx.x];
  }
  out[THREAD] += total;
}

// Loads run one round ahead, and each round's results are added to `out` by the copy engine.
KERNEL(bulk_copies) {
  constexpr unsigned kWords = 2048;
  __shared__ __align__(128) unsigned tiles[2][kWords], results[128];
  __shared__ unsigned long long landed[2];
  if (threadIdx.x < 2) MBARRIER_INIT(SHARED(&landed[threadIdx.x]), 1);
  FENCE_PROXIES();
  __syncthreads();
  for (int round = -1; round < n + 1; ++round) {
    const int next = round + 1;
    if (threadIdx.x == 0 && round < n) {
      MBARRIER_EXPECT(SHARED(&landed[next % 2]), sizeof tiles[0]);
      BULK_LOAD(SHARED(tiles[next % 2]), in + 128 * ((blockIdx.x + next) % 16), 4 * kWords, SHARED(&landed[next % 2]));
    }
    if (round < 0) continue;
    MBARRIER_WAIT(SHARED(&landed[round % 2]), round / 2 % 2);
    results[threadIdx.x] = tiles[round % 2][kWords - 1 - threadIdx.x * 15] * (round + 2);
    FENCE_PROXIES();
    __syncthreads();
    if (threadIdx.x == 0) {
      asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], 512;" ::"l"(
                       out + 128 * (blockIdx.x % 32)),
                   "r"(SHARED(results))
                   : "memory");
      asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    __syncthreads();
  }
}
