// Blocks that share their shared memory.
#include <cooperative_groups.h>

#include "ptx.cuh"

namespace cg = cooperative_groups;

#define BLOCK (blockIdx.y * gridDim.x + blockIdx.x)

// Each round writes to the next block's memory. There is work between arriving and waiting, and one block leaves early.
KERNEL(cluster_exchange) {
  __shared__ unsigned cells[64];
  const cg::cluster_group cluster = cg::this_cluster();
  const unsigned rank = cluster.block_rank(), ring = cluster.num_blocks() - 1;
  unsigned value = INPUT(BLOCK * 64 + threadIdx.x);
  cluster.sync();
  if (rank == ring) return;
  for (int round = 0; round < n; ++round) {
    cluster.map_shared_rank(cells, (rank + 1) % ring)[63 - threadIdx.x] = value;
    auto token = cluster.barrier_arrive();
    for (unsigned i = 0; i <= rank + WARP; ++i) value = value * 5 + INPUT(value);
    cluster.barrier_wait(std::move(token));
    value += cells[threadIdx.x];
    cluster.sync();
  }
  atomicAdd(&out[(BLOCK * 64 + threadIdx.x) & 4095], value);
}

// The first block loads a tile for both. The second answers with an asynchronous store.
KERNEL(cluster_multicast) {
  constexpr unsigned kWords = 2048;
  __shared__ __align__(128) unsigned tile[kWords], answers[64];
  __shared__ unsigned long long landed, answered;
  const cg::cluster_group cluster = cg::this_cluster();
  const bool first = cluster.block_rank() == 0;
  if (threadIdx.x == 0) {
    MBARRIER_INIT(SHARED(&landed), 1);
    MBARRIER_INIT(SHARED(&answered), 1);
  }
  FENCE_PROXIES();
  unsigned total = 0;
  for (int round = 0; round < n; ++round) {
    if (threadIdx.x == 0) MBARRIER_EXPECT(SHARED(&landed), sizeof tile);
    if (threadIdx.x == 0 && first) MBARRIER_EXPECT(SHARED(&answered), sizeof answers);
    cluster.sync();
    if (threadIdx.x == 0 && first) {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], "
          "3;" ::"r"(SHARED(tile)),
          "l"(in + 128 * ((BLOCK + round) % 16)), "r"(4 * kWords), "r"(SHARED(&landed))
          : "memory");
    }
    MBARRIER_WAIT(SHARED(&landed), round % 2);
    total = total * 3 + tile[kWords - 1 - threadIdx.x * (first ? 31 : 29)];
    if (first) {
      MBARRIER_WAIT(SHARED(&answered), round % 2);
      total += answers[63 - threadIdx.x];
    } else {
      asm volatile(
          "{ .reg .u32 to, barrier; mapa.shared::cluster.u32 to, %0, 0; mapa.shared::cluster.u32 barrier, %1, 0;"
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [to], %2, [barrier]; }" ::"r"(
              SHARED(&answers[threadIdx.x])),
          "r"(SHARED(&answered)), "r"(total)
          : "memory");
    }
    __syncthreads();
  }
  cluster.sync();
  atomicAdd(&out[(BLOCK * 64 + threadIdx.x) & 4095], total);
}
