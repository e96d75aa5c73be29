// Kernels that leave the debugger no register to spare.
#include "corpus.cuh"

// Keeps 4 * Count words live: volatile loads stay in order, and the first word loaded is the last one used.
template <int Count>
__device__ __forceinline__ unsigned hold(const unsigned* in) {
  if constexpr (Count == 0) {
    __syncthreads();
    return *static_cast<const volatile unsigned*>(in);
  } else {
    unsigned a, b, c, d;
    asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4 + %5];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "l"(in), "n"(Count * 16));
    return ((hold<Count - 1>(in) | 1) * a + b ^ c) + d;
  }
}

extern "C" __global__ void __launch_bounds__(1024)
    full_block_at_64_registers(const unsigned* in, unsigned* out, int n) {
  out[THREAD] += hold<15>(in + threadIdx.x / 2 * 4);
}

extern "C" __global__ void __maxnreg__(255) all_255_registers(const unsigned* in, unsigned* out, int n) {
  out[THREAD] += hold<63>(in + threadIdx.x * 4);
}

extern "C" __global__ void __maxnreg__(24) spills(const unsigned* in, unsigned* out, int n) {
  out[THREAD] += hold<8>(in + threadIdx.x * 4);
}
