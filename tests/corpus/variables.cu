// Memory that is not a parameter's buffer: module variables and the stack.
#include "corpus.cuh"

__device__ unsigned visits[128];
__device__ unsigned offsets[4] = {10, 200, 3000, 40000};
__device__ unsigned* chosen_offset = &offsets[2];
static __device__ unsigned file_static = 77;
__constant__ unsigned primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};

KERNEL(device_variables) {
  const unsigned v = in[THREAD];
  visits[THREAD] += v;
  if (THREAD == 0) out[200] += ++file_static;
  out[THREAD] += visits[THREAD] + offsets[v & 3] + *chosen_offset;
}

KERNEL(constant_variables) {
  const unsigned v = in[THREAD];
  out[THREAD] += v * primes[v & 7] + primes[blockIdx.x] + "warpstop"[v >> 29];
}

KERNEL(local_array) {
  unsigned window[6];
  const unsigned v = in[THREAD];
  for (int k = 0; k < 6; ++k) window[k] = in[THREAD + k] + k;
  window[(v & 255) % 6] += v;
  if (v & 256) window[v >> 30] ^= INPUT(v);
  out[THREAD] += window[v >> 9 & 3] + window[5];
}

// One generic pointer that leads to another memory in each lane.
KERNEL(generic_pointers) {
  __shared__ unsigned words[64];
  unsigned local[2] = {1, 2};
  const unsigned v = in[THREAD];
  words[threadIdx.x] = 3;
  unsigned* const places[4] = {&local[0], &local[1], &words[threadIdx.x], &out[THREAD + 256]};
  *places[v & 3] += v;
  out[THREAD] += local[0] + local[1] * 3 + words[threadIdx.x] * 5;
}

struct Span {
  unsigned first, count;
};

// A struct passed by value; the manifest gives its eight bytes as one number.
extern "C" __global__ void struct_parameter(const unsigned* in, unsigned* out, Span span) {
  if (THREAD < span.count) out[THREAD] += in[span.first + THREAD];
}
