// Results that leave by a bulk store (TMA), as those of cuBLAS and Triton do. `x` is 0, 1, 2 and so on.

#include <cuda_fp16.h>

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

extern "C" __global__ void staged(const float* x, unsigned* out, float k) {
  __shared__ __align__(128) __half2 tile[4][32];
  const unsigned lane = threadIdx.x;
  const float value = x[lane];
  tile[0][lane] = __floats2half2_rn(1 / value, (value * 3) / (value * 5));  // may lie beyond a tensor's edge
  const __half2 scaled = __floats2half2_rn(value, value * k);               // @scaled
  tile[1][lane] = scaled;                                                   // @plain
  const __half2 first = __floats2half2_rn(value, 1), second = __floats2half2_rn(value * value * 70, 1);
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(shared_address(&tile[2][0] + lane % 16 * 4)),
      "r"(reinterpret_cast<const unsigned&>(first)), "r"(reinterpret_cast<const unsigned&>(second)));
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (lane != 0) return;
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;" ::"l"(__cvta_generic_to_global(out)),
               "r"(shared_address(tile)));
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}
