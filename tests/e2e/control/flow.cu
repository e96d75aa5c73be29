// Kernels for the tests of run control. Stores are volatile so that optimized code keeps them, in this order.
#include "flow.cuh"

using Out = volatile int*;

extern "C" __global__ void straight(Out out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;  // @straight_index
  out[i] = i;                                     // @straight_first
  // This line has no code. @straight_gap
  out[i] += 10;  // @straight_second
  out[i] *= 2;   // @straight_third
}  // @straight_end
// Nor has this one, and it is in no function. @between

extern "C" __global__ void loop(Out out, int trips) {
  out[threadIdx.x] = 0;  // @loop_before
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {  // @loop_head
    out[threadIdx.x] += trip;                 // @loop_body
  }
  out[threadIdx.x] += 1000000;  // @loop_after
}

extern "C" __global__ void one_line_loop(Out out, int trips) {
  out[threadIdx.x] = 0;
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) out[threadIdx.x] += trip;  // @whole_loop
  out[threadIdx.x] += 1000000;                                        // @whole_loop_after
}

__device__ __noinline__ void add_twice(Out cell, int amount) {
  *cell += amount;  // @add_first
  *cell += amount;  // @add_second
}  // @add_end

extern "C" __global__ void calls(Out out) {
  out[threadIdx.x] = 1;             // @calls_before
  add_twice(out + threadIdx.x, 5);  // @calls_call
  out[threadIdx.x] *= 3;            // @calls_after
  out[threadIdx.x] += 1;            // @calls_last
}

__device__ __noinline__ void descend(Out cell, int depth) {
  *cell += 1;                               // @descend_down
  if (depth > 0) descend(cell, depth - 1);  // @descend_call
  *cell += 100;                             // @descend_up
}

extern "C" __global__ void recursion(Out out, int depth) {
  descend(out + threadIdx.x, depth);  // @recursion_call
  out[threadIdx.x] += 10000;          // @recursion_after
}

extern "C" __global__ void templates(Out out, volatile float* real) {
  int whole = out[threadIdx.x];            // @templates_load
  out[threadIdx.x] = blend(whole, whole);  // @templates_int
  float half = real[threadIdx.x];          // @templates_between
  real[threadIdx.x] = blend(half, half);   // @templates_float
  out[threadIdx.x] += 1;                   // @templates_after
}

extern "C" __global__ void branches(Out out) {
  int t = threadIdx.x;
  out[t] = 0;        // @branches_before
  if (t % 2 == 0) {  // @branches_test
#pragma unroll 1
    while (out[t] < 3) out[t] += 1;  // @branches_even
  } else {
#pragma unroll 1
    while (out[t] > -5) out[t] -= 1;  // @branches_odd
  }
  __syncwarp();   // @branches_sync
  out[t] += 100;  // @branches_after
}

extern "C" __global__ void early_exit(Out out, int count) {
  out[threadIdx.x] = 1;              // @exit_before
  if (threadIdx.x >= count) return;  // @exit_test
  out[threadIdx.x] = 2;              // @exit_after
}

extern "C" __global__ void barrier(Out out) {
  __shared__ volatile int cells[128];
  int t = threadIdx.x;
  cells[t] = t;                                                  // @barrier_write
  __syncthreads();                                               // @barrier_sync
  out[blockIdx.x * blockDim.x + t] = cells[blockDim.x - 1 - t];  // @barrier_read
  __syncthreads();                                               // @barrier_again
  out[blockIdx.x * blockDim.x + t] += 1000;                      // @barrier_last
}

extern "C" __global__ void spin(Out flag, Out out) {
  out[threadIdx.x] = 1;    // @spin_before
  while (*flag == 0) {     // @spin_wait
    out[threadIdx.x] = 1;  // @spin_body
  }
  out[threadIdx.x] = 2;  // @spin_after
}

extern "C" __global__ void shaped(Out out) {
  int block = blockIdx.x + gridDim.x * blockIdx.y;
  int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  out[block * 48 + thread] = thread;  // @shaped_store
}

extern "C" __global__ void wild(Out out, long long distance) {
  out[threadIdx.x] = 1;                      // @wild_before
  out[threadIdx.x == 5 ? distance : 0] = 2;  // @wild_store
}
