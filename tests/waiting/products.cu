// Tensor cores, and warps that trade registers.
#include "ptx.cuh"

// Two finite binary16 numbers below 2.
#define HALVES(word) ((word)&0xbfffbfff)

KERNEL(warp_products) {
  __shared__ __align__(16) unsigned tile[2][128];
  float d[4] = {};
  for (int round = 0; round < n + 1; ++round) {
    for (unsigned i = LANE; i < 128; i += 32) tile[WARP][i] = HALVES(INPUT(i + 128 * (round + WARP + blockIdx.x)));
    __syncwarp();
    unsigned a[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "r"(SHARED(&tile[WARP][4 * LANE]))
                 : "memory");
    for (int step = 0; step < 2; ++step) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, "
          "%2, %3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(a[step]), "r"(a[3 - step]));
    }
    __syncwarp();
  }
  for (int i = 0; i < 4; ++i) out[4 * THREAD + i] += __float_as_uint(d[i]);
}

// The compiler gives no scoreboard to the transpose or to the first product, since a later operation's covers each.
KERNEL(untracked_products) {
  const unsigned word = INPUT(THREAD);
  unsigned transposed;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(transposed) : "r"(word));
  const double a = transposed + __shfl_xor_sync(~0u, word, 1), b = word;
  double d[2][4] = {};
  for (int i = 0; i < 2; ++i) {
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(d[i][0]), "+d"(d[i][1]), "+d"(d[i][2]), "+d"(d[i][3])
        : "d"(a), "d"(b), "d"(i == 0 ? a : b));
  }
  for (int i = 0; i < 4; ++i) out[4 * THREAD + i] += __double2loint(d[0][i] + d[1][i]);
}

#define ACCUMULATORS(d) "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
#define WGMMA "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, "

// One round's products are still in flight during the next. The last takes its first matrix from registers.
KERNEL(warpgroup_products) {
  __shared__ __align__(128) unsigned tile[2048];
  for (unsigned i = threadIdx.x; i < 2048; i += blockDim.x) tile[i] = HALVES(INPUT(i + blockIdx.x));
  FENCE_PROXIES();
  __syncthreads();
  // Rows of eight are 128 bytes apart one way, and 256 the other.
  const unsigned long long matrix = (SHARED(tile) & 0x3ffff) >> 4 | 8ULL << 16 | 16ULL << 32;
  const unsigned a = HALVES(INPUT(THREAD));
  float d[8] = {};
  for (int round = 0; round < n + 1; ++round) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < 3; ++step) {
      asm volatile(WGMMA "%8, %9, 1, 1, 1, 0, 0;"
                   : ACCUMULATORS(d)
                   : "l"(matrix + 32 * (round + step)), "l"(matrix + 256 + 16 * step));
    }
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
  }
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  asm volatile(WGMMA "{%8, %8, %8, %8}, %9, 1, 1, 1, 0;" : ACCUMULATORS(d) : "r"(a), "l"(matrix));
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : ACCUMULATORS(d) : : "memory");
  for (int i = 0; i < 8; ++i) out[8 * THREAD + i] += __float_as_uint(d[i]);
}

// The first warpgroup is cut to 24 registers, and three of its warps exit. The others need more than they began with.
extern "C" __global__ void __launch_bounds__(384, 1) traded_registers(const unsigned* in, unsigned* out, int n) {
  constexpr int kHeld = 200;
  __shared__ unsigned cells[32];
  if (WARP < 4) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (WARP > 0) return;
    for (int round = 0; round < n; ++round) {
      cells[LANE] = INPUT(THREAD + 33 * round);
      BAR_SYNC(1, 288);
      BAR_SYNC(2, 288);
    }
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
  unsigned held[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held[i] = in[threadIdx.x + i];
#pragma unroll 1
  for (int round = 0; round < n; ++round) {
    BAR_SYNC(1, 288);
    const unsigned factor = cells[LANE];
    BAR_ARRIVE(2, 288);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) held[i] = held[i] * factor + held[(i + 1) % kHeld];
  }
  unsigned total = 0;
#pragma unroll
  for (int i = 0; i < kHeld; ++i) total = total * 3 + held[i];
  out[THREAD] += total;
}
