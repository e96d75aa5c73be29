#include <cassert>
#include <cstdio>

#define KERNEL extern "C" __global__ void

KERNEL store_at(int* out, int index, int only_thread) {
  if (blockIdx.x * blockDim.x + threadIdx.x == only_thread) out[index] = 1;
}

KERNEL shared_at(int* out, int index) {
  extern __shared__ int cells[];
  *out = cells[index];
}

KERNEL load_and_add(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x] + 12345; }

KERNEL record_order(int* next, int* order) { order[atomicAdd(next, 1)] = blockIdx.x; }

KERNEL count_residents(volatile int* started, volatile int* go) {
  atomicAdd(const_cast<int*>(started), 1);
  while (*go == 0) {
  }
}

KERNEL barrier_after_exit(int* out) {
  if (threadIdx.x >= 32) return;
  __syncthreads();
  out[threadIdx.x] = 1;
}

KERNEL counted_barrier_after_exit() {
  if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;");
}

KERNEL mismatched_warp_syncs(unsigned low, unsigned high) { __syncwarp(threadIdx.x < 16 ? low : high); }

__device__ __noinline__ int descend(int depth) { return depth == 0 ? 0 : descend(depth - 1) % 1000 + 2; }

KERNEL recurse(int* out, int depth) { *out = descend(depth); }

KERNEL __launch_bounds__(64) bounded() {}

__device__ int counter = 40;
__device__ int zeros[3];
__constant__ int table[2] = {5, 6};
__device__ const int* pointer = &table[1];
extern "C" __device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ int (*function)(int) = twice;

KERNEL use_variables(int* out) { *out = function(++counter) + zeros[2] + table[0] + *pointer; }

KERNEL use_builtins(int* out, int expected) {
  int* cell = static_cast<int*>(malloc(sizeof(int)));
  *cell = 7;
  *out = *static_cast<volatile int*>(cell) + (malloc(1 << 30) == nullptr);
  free(cell);
  printf("%s %4d %-3x| %llu %.2f %c 100%%\n", "text", -5, 10, 1ull << 40, 0.125, 'z');
  assert(expected == 1);
}

KERNEL copy_asynchronously(const int* in, int* out, int bytes) {
  __shared__ __align__(16) int staged[4];
  const unsigned to = __cvta_generic_to_shared(staged);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(to), "l"(in), "r"(bytes)
               : "memory");
  for (int i = 0; i < 4; ++i) out[i] = staged[i];
}
