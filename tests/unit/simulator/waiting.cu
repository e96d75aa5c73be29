#include <cooperative_groups.h>

#define KERNEL extern "C" __global__ void
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

using u64 = unsigned long long;

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ bool phase_is_over(u64* barrier, unsigned parity) {
  unsigned over;
  asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
               : "=r"(over)
               : "r"(shared(barrier)), "r"(parity)
               : "memory");
  return over;
}

__device__ void await_phase(u64* barrier, unsigned parity) {
  while (!phase_is_over(barrier, parity)) {
  }
}

__device__ void initialize(u64* barrier, unsigned count) {
  if (threadIdx.x == 0) PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(shared(barrier)), "r"(count));
  __syncthreads();
}

// Warp 0 hands four values to warp 1, through barriers `first` and `first + 1`. Warp 2 takes no part.
KERNEL hand_over(int* out, int first, int threads) {
  __shared__ int cells[32];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int total = 0;
  for (int round = 1; round <= 4 && warp < 2; ++round) {
    if (warp == 0) {
      cells[lane] = round * lane;
      PTX("bar.arrive %0, 64;", "r"(first));
      PTX("bar.sync %0, %1;", "r"(first + 1), "r"(threads));
    } else {
      PTX("bar.sync %0, %1;", "r"(first), "r"(threads));
      total += cells[31 - lane];
      PTX("bar.arrive %0, %1;", "r"(first + 1), "r"(threads));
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

KERNEL shuffle_in_large_tile(int* cells) {
  const auto tile = cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block());
  cells[threadIdx.x] = tile.shfl(cells[threadIdx.x], 33);
}

// Copies two groups, and records what is there after waiting for all but one, and after waiting for both.
KERNEL copy_in_groups(const int* in, int* out) {
  __shared__ volatile int cells[2];
  cells[0] = cells[1] = -1;
  for (int i = 0; i < 2; ++i) {
    PTX("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;", "r"(shared((int*)&cells[i])), "l"(in + i));
  }
  PTX("cp.async.wait_group 1;");
  out[0] = cells[0];
  out[1] = cells[1];
  PTX("cp.async.wait_group 0;");
  out[2] = cells[1];
}

// Reverses a block's values through copies that signal an mbarrier: as arrivals in phase 0, and beside them in phase 1.
KERNEL copy_to_mbarrier(const int* in, int* out) {
  __shared__ u64 barrier;
  __shared__ int cells[2][64];
  initialize(&barrier, 64);
  for (int phase = 0; phase < 2; ++phase) {
    PTX("cp.async.ca.shared.global [%0], [%1], 4;", "r"(shared(&cells[phase][threadIdx.x])), "l"(in + threadIdx.x));
    if (phase == 0) {
      PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", "r"(shared(&barrier)));
    } else {
      PTX("cp.async.mbarrier.arrive.shared.b64 [%0]; mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(&barrier)));
    }
    await_phase(&barrier, phase);
    out[threadIdx.x] += cells[phase][63 - threadIdx.x];
  }
}

// One warp: each lane sees how many arrivals are pending; then 32 drop out, so that the next phase needs 64.
KERNEL count_arrivals(int* out) {
  __shared__ u64 barrier;
  initialize(&barrier, 96);
  asm volatile("{.reg .b64 s; mbarrier.arrive.noComplete.shared.b64 s, [%1], 2; mbarrier.pending_count.b64 %0, s;}"
               : "=r"(out[threadIdx.x])
               : "r"(shared(&barrier))
               : "memory");
  __syncwarp();
  out[32] = phase_is_over(&barrier, 0);
  PTX("mbarrier.arrive_drop.shared.b64 _, [%0];", "r"(shared(&barrier)));
  __syncwarp();
  out[33] = phase_is_over(&barrier, 0);
  for (int round = 0; round < 2; ++round) {
    PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(&barrier)));
    __syncwarp();
    out[34 + round] = phase_is_over(&barrier, 1);
  }
}

#if __CUDA_ARCH__ >= 900
// Records the states that arrivals are given. Their format is not published, and their low words hold nothing.
KERNEL record_states(u64* out) {
  __shared__ u64 barrier;
  initialize(&barrier, 3);
  const unsigned at = shared(&barrier);
  for (int i = 0; i < 6; ++i) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 %0, [%1], %2;" : "=l"(out[i]) : "r"(at), "r"(i < 3 ? 5 : 0));
    if (i == 2) PTX("mbarrier.complete_tx.shared.b64 [%0], 15;", "r"(at));
  }
}

// Each block takes the next one's values from its shared memory, and counts itself in the first one's.
KERNEL rotate_in_cluster(int* cells, int* counts, bool waits_to_exit) {
  __shared__ int own[32], count;
  const auto cluster = cooperative_groups::this_cluster();
  const int first = (blockIdx.y * gridDim.x + blockIdx.x) * 32;
  own[threadIdx.x] = cells[first + threadIdx.x];
  count = 0;
  cluster.sync();
  if (!waits_to_exit && cluster.block_rank() == 0) return;
  for (int i = 0; i < 2000 && !waits_to_exit; ++i) __nanosleep(1);
  const int next = cluster.map_shared_rank(own, (cluster.block_rank() + 1) % cluster.num_blocks())[threadIdx.x];
  atomicAdd(cluster.map_shared_rank(&count, 0), 1);
  cluster.barrier_arrive();
  cells[first + threadIdx.x] = next;
  cluster.barrier_wait();
  const dim3 index = __clusterIdx(), clusters = __clusterGridDimInClusters();
  if (cluster.block_rank() == 0) counts[index.y * clusters.x + index.x] = count;
}

// Block 0 loads 64 words for both blocks, and sends a word to block 1, which adds that and stores the result.
KERNEL __cluster_dims__(2) copy_in_bulk(const int* in, int* out) {
  __shared__ u64 barrier;
  __shared__ __align__(16) int cells[64], sent;
  const auto cluster = cooperative_groups::this_cluster();
  const unsigned rank = cluster.block_rank(), at = shared(&barrier);
  initialize(&barrier, 1);
  if (threadIdx.x == 0) PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(at), "r"(256 + 4 * rank));
  cluster.sync();
  if (rank == 0 && threadIdx.x == 0) {
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 256, [%2], "
        "3;",
        "r"(shared(cells)), "l"(in), "r"(at));
    PTX("{.reg .u32 a, b; mapa.shared::cluster.u32 a, %0, 1; mapa.shared::cluster.u32 b, %1, 1;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [a], 1000, [b];}",
        "r"(shared(&sent)), "r"(at));
  }
  await_phase(&barrier, 0);
  cells[threadIdx.x] += rank == 1 ? sent : 0;
  PTX("fence.proxy.async;");
  cluster.sync();
  if (threadIdx.x != 0) return;
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;"
      "cp.async.bulk.wait_group 0;",
      "l"(out + 64 * rank), "r"(shared(cells)));
}

// The second warpgroup can grow only once the first has shrunk.
KERNEL __maxnreg__(128) pass_registers(int* out) {
  __shared__ volatile int shrinking;
  shrinking = 0;
  __syncthreads();
  PTX("griddepcontrol.wait; griddepcontrol.launch_dependents;");
  if (threadIdx.x < 128) {
    for (int i = 0; i < 300; ++i) __nanosleep(1);
    shrinking = 1;
    PTX("setmaxnreg.dec.sync.aligned.u32 40;");
  } else {
    PTX("setmaxnreg.inc.sync.aligned.u32 216;");
    out[threadIdx.x - 128] = shrinking;
  }
}
#endif
