// Kernels whose breakpoints must move, be left out or be refused, and one whose threads wait for each other.

extern "C" __global__ void counts(int* out) {
  const int odd = __syncthreads_count(threadIdx.x & 1);
  out[threadIdx.x] = odd + threadIdx.x;
}

extern "C" __global__ void shuffles(int* out, unsigned mask) {
  out[threadIdx.x] = __shfl_xor_sync(mask, out[threadIdx.x], 1);
}

extern "C" __global__ void steers_graph(int* out) {
  if (out[threadIdx.x] < 0) cudaGraphSetConditional(0, 1);
  out[threadIdx.x] = threadIdx.x;  // @steered_store
}

extern "C" __global__ void lambda(int* out, int by) {
  const auto scaled = [=](int x) {
    return x * by;  // @lambda_body
  };
  out[threadIdx.x] = scaled(threadIdx.x);
}

extern "C" __global__ void latecomers(volatile int* out) {
  if (threadIdx.x < 16) {
    while (out[threadIdx.x] < 1000) out[threadIdx.x] += 1;
    out[threadIdx.x] += 1;  // @late_done
  }
  __syncwarp();
  __syncthreads();  // @late_barrier
  out[threadIdx.x] += 1;
}

// Warp 0 waits for warp 1 at a named barrier, and then block 0 for block 1 by spinning.
extern "C" __global__ void relay(volatile int* out) {
  __shared__ int cells[32];
  if (threadIdx.x >= 32) {
    for (int i = 0; i < 50; ++i) cells[threadIdx.x - 32] = out[2 + i] + i;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
    return;
  }
  asm volatile("bar.sync 1, 64;" ::: "memory");
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 1) {
    for (int i = 0; i < 500; ++i) out[60] += 1;
    out[1] = cells[5];
    return;
  }
  int heard = 0;
  while ((heard = out[1]) == 0) continue;
  out[0] = heard + cells[6];  // @relay_heard
}

// For sm_75 the compiler puts the EXIT between the barrier and the instruction that fetches its result.
extern "C" __global__ void counts_then_leaves(int* out, unsigned n) {
  const int thirds = __syncthreads_count(threadIdx.x % 3 == 0);  // @leaving_count
  if (threadIdx.x >= n) return;
  out[threadIdx.x] = thirds;  // @leaving_store
}

__device__ __forceinline__ unsigned stack_pointer() {
  unsigned pointer;
  asm volatile("stacksave.u32 %0;" : "=r"(pointer));
  return pointer;
}

// Calls itself for as long as one more frame fits above `bottom`.
__device__ __noinline__ unsigned to_the_bottom(unsigned caller, unsigned bottom, unsigned x) {
  const unsigned own = stack_pointer();
  if (own - (caller - own) < bottom) return x;  // @bottom
  return to_the_bottom(own, bottom, x * 3 + 1) * 5 ^ x;
}

// Uses all of its stack. With 1,024 threads it leaves no registers to spare either.
extern "C" __global__ void __launch_bounds__(1024) fills_stack(volatile unsigned* words, unsigned bottom) {
  constexpr int kKept = 44;
  unsigned kept[kKept];
#pragma unroll
  for (int i = 0; i < kKept; ++i) kept[i] = words[1024 + i];
  unsigned result = to_the_bottom(stack_pointer(), bottom, threadIdx.x);
#pragma unroll
  for (int i = 0; i < kKept; ++i) result += kept[i] * words[1100 + i];
  words[threadIdx.x] = result;
}

// With one block on a multiprocessor, each block has `scratch[%smid]` to itself.
extern "C" __global__ void by_multiprocessor(volatile unsigned* scratch, unsigned* clashes) {
  unsigned multiprocessor;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
  scratch[multiprocessor] = blockIdx.x;
  for (unsigned i = 0; i < blockIdx.x * 37 % 101; ++i) scratch[1024] = i;
  if (scratch[multiprocessor] != blockIdx.x) atomicAdd(clashes, 1);  // @own_scratch
}

extern "C" __global__ void by_warp_slot(unsigned* counts) {
  unsigned slot;
  asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
  atomicAdd(counts + slot, 1);
}

extern "C" __global__ void by_launch(unsigned long long* stamps) {
  unsigned long long launch;
  asm volatile("mov.u64 %0, %%gridid;" : "=l"(launch));
  stamps[blockIdx.x] = launch;
}

// The same where the exit needs a site, because shared memory is written on the way to it.
extern "C" __global__ void counts_stores_leaves(int* out, unsigned n) {
  __shared__ volatile int cells[96];
  const int thirds = __syncthreads_count(threadIdx.x % 3 == 0);
  cells[threadIdx.x] = threadIdx.x;
  if (threadIdx.x >= n) return;
  out[threadIdx.x] = thirds + cells[threadIdx.x];  // @stored_store
}
