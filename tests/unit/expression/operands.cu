// A variable of each type and in each space, different in every thread, for conditions to work on.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct Record {
  int low : 5;
  unsigned middle : 19;
  long long wide : 40;
  short counts[4];
  __half h;
  __nv_bfloat16 bf;
};

__constant__ int weights[8] = {3, -1, 0, 100, 7, -2147483647 - 1, 64, 31};
__device__ double factors[4] = {0.5, -3, 1e10, 0.1};

// `in` has 16 words for each of 64 threads. Conditions look in `want` for the values that the host found.
extern "C" __global__ void operands(const unsigned long long* in, const unsigned long long* want, int n, float scale) {
  __shared__ int tile[64];
  const int t = threadIdx.x + blockDim.x * threadIdx.y;
  const unsigned long long* mine = in + 16 * t;
  int i = mine[0];
  unsigned u = mine[1];
  long long l = mine[2];
  unsigned long long ul = mine[3];
  signed char c = mine[4];
  unsigned short us = mine[5];
  float f = *(const float*)&mine[6], g = *(const float*)&mine[7];
  double d = *(const double*)&mine[8], e = *(const double*)&mine[9];
  Record r = *(const Record*)&mine[10];
  int stack[4] = {i, t, -t, n};
  tile[t] = mine[14];
  const int* places[] = {stack, tile, weights, (const int*)mine, nullptr, (const int*)factors};
  const int* anywhere = places[t % 6];
  __syncthreads();
  if (n < 0) {  // conditions go here
    tile[t] = i + u + l + ul + c + us + f + g + d + e + r.low + *anywhere + *want + scale;
  }
  __syncthreads();
}
