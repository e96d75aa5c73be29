// Kernels with what came with sm_80 and sm_90. A card that fails only these can still be used for others.
#include "job.cuh"

#define SHARED(pointer) static_cast<unsigned>(__cvta_generic_to_shared(pointer))

// At most stops of these two, the barrier is half full or a copy is in flight.
KERNEL(copies) {
  __shared__ unsigned cells[64];
  __shared__ unsigned long long landed;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 128;" ::"r"(SHARED(&landed)) : "memory");
  __syncthreads();
  asm volatile(
      "cp.async.ca.shared.global [%1], [%2], 4; cp.async.mbarrier.arrive.noinc.shared.b64 [%0];"
      "{ .reg .pred done; .reg .b64 phase; mbarrier.arrive.shared.b64 phase, [%0];"
      "again: mbarrier.test_wait.shared.b64 done, [%0], phase; @!done bra again; }" ::"r"(SHARED(&landed)),
      "r"(SHARED(&cells[threadIdx.x])), "l"(&INPUT(INPUT(THREAD)))
      : "memory");
  job.out[THREAD] += cells[63 - threadIdx.x];
}

#if __CUDA_ARCH__ >= 900

KERNEL(bulk_copies) {
  __shared__ __align__(128) unsigned tile[256];
  __shared__ unsigned long long landed;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 65;" ::"r"(SHARED(&landed)) : "memory");
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared.b64 _, [%2], 1024;"
        "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], 1024, [%2];" ::"r"(SHARED(tile)),
        "l"(job.in), "r"(SHARED(&landed))
        : "memory");
  }
  asm volatile(
      "{ .reg .pred done; mbarrier.arrive.shared.b64 _, [%0];"
      "again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0; @!done bra again; }" ::"r"(SHARED(&landed))
      : "memory");
  tile[threadIdx.x] += tile[255 - threadIdx.x];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x != 0) return;
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], 256;"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(job.out + 64 * blockIdx.x),
      "r"(SHARED(tile))
      : "memory");
}

KERNEL(clusters) {
  __shared__ unsigned cells[64];
  __cluster_barrier_arrive();
  const unsigned v = INPUT(INPUT(THREAD));
  __cluster_barrier_wait();
  static_cast<unsigned*>(__cluster_map_shared_rank(cells, blockIdx.x ^ 1))[63 - threadIdx.x] = v;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  job.out[THREAD] += v * 3 + cells[threadIdx.x];
}

extern "C" __global__ void __launch_bounds__(384, 1) register_limits(const __grid_constant__ Job job) {
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    atomicAdd(&job.out[threadIdx.x], INPUT(INPUT(THREAD)));
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
  atomicAdd(&job.out[THREAD & 255], INPUT(INPUT(THREAD) + 1));
}

#endif
