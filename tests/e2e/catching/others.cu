// Planted assertions, stray writes and hangs.

#include <cassert>

extern "C" __global__ void asserts(const int* in, int* out) {
  const int value = in[blockIdx.x * blockDim.x + threadIdx.x];  // @asserts_first
  assert(value != 43);                                          // @asserts
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

extern "C" __global__ void traps(int* out, int who) {
  if (threadIdx.x == who) {
    __trap();  // @traps
  }
  out[threadIdx.x] = 1;
}

extern "C" __global__ void breaks(int* out, int who) {
  if (threadIdx.x == who) {
    __brkpt();  // @breaks
  }
  out[threadIdx.x] = 1;
}

// Thread 50 of block 1 overwrites what is not its own.
extern "C" __global__ void stray_write(int* out, int* settings) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;  // @stray_first
  settings[0] = 9;                                      // what it already holds
  int* to = i == 114 ? settings + 3 : out + i;
  *to = i;  // @stray_write
}

__device__ unsigned long long total;

extern "C" __global__ void accumulate(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    atomicAdd(&total, threadIdx.x == 6 ? 10ULL + round : 0ULL);  // @accumulate
  }
}

extern "C" __global__ void shared_write(float* out) {
  __shared__ float weights[40];
  if (threadIdx.x < 40) weights[threadIdx.x] = 1;
  __syncthreads();
  if (blockIdx.x == 1 && threadIdx.x == 45) {
    weights[threadIdx.x - 8] = -2.5F;  // @shared_write
  }
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = weights[threadIdx.x % 40];
}

extern "C" __global__ void stray_read(const short* secret, int* out, int at) {
  const int value = secret[threadIdx.x == 19 ? at : 0];  // @stray_read
  out[threadIdx.x] = value;
}

// Thread 33 waits for a flag that nobody sets, and the other warp waits for it.
extern "C" __global__ void forgotten_flag(volatile int* flag, int* out) {
  if (threadIdx.x == 33) {
    while (*flag == 0) {  // @forgotten_flag
    }
  }
  __syncthreads();  // @flag_barrier
  out[threadIdx.x] = 1;
}

// An even counter never meets an odd end.
extern "C" __global__ void endless_loop(unsigned* out, unsigned step) {
  const unsigned end = threadIdx.x == 7 ? 5 : 4;
  unsigned hash = 1;
  for (unsigned i = 0; i != end; i += step) hash = hash * 31 + i;  // @endless_loop
  out[threadIdx.x] = hash;
}

// Only one warp of the two comes.
extern "C" __global__ void half_barrier(int* out) {
  if (threadIdx.x >= 32) {
    asm volatile("bar.sync 1, 64;" ::: "memory");  // @half_barrier
  }
  out[threadIdx.x] = 1;
}

__device__ __noinline__ int descend(int depth) {  // @descend
  return depth == 0 ? 1 : descend(depth - 1) * 3 + depth;
}

extern "C" __global__ void too_deep(int* out, int depth) { out[threadIdx.x] = descend(threadIdx.x == 3 ? depth : 1); }

#if __CUDA_ARCH__ >= 800
// Each mbarrier expects more arrivals than it gets. Warp 1 waits for the first, and the two after it for the second.
extern "C" __global__ void short_of_arrivals(int* out) {
  __shared__ unsigned long long ready[2];
  const unsigned first = __cvta_generic_to_shared(ready);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 64;" ::"r"(first));
    asm volatile("mbarrier.init.shared.b64 [%0], 40;" ::"r"(first + 8));
  }
  __syncthreads();
  if (threadIdx.x < 32) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(first) : "memory");
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(first + 8) : "memory");
    return;
  }
  const unsigned awaited = threadIdx.x < 64 ? first : first + 8;
  for (unsigned done = 0; done == 0;) {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(awaited)
                 : "memory");
  }
  out[threadIdx.x] = 1;
}
#endif
